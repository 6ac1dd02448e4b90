#[expect(dead_code, reason = "its `main`")]
#[path = "../../examples/own_loop.rs"]
mod example;

use serde_json::{Value, json};

use crate::support::child;

#[tokio::test]
async fn the_example_refunds_once_across_a_restart() {
    if let Ok(directory) = std::env::var("CHILD") {
        return example::serve(directory.as_ref()).await.unwrap();
    }
    let directory = tempfile::tempdir().unwrap();
    let start = || {
        child(
            "own_loop::the_example_refunds_once_across_a_restart",
            directory.path().to_str().unwrap(),
        )
    };
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let send = async |request: reqwest::RequestBuilder| {
        request.send().await.unwrap().json::<Value>().await.unwrap()
    };
    let call =
        json!({ "id": "call-1", "name": "refund", "arguments": r#"{"order":7,"cents":1250}"# });
    let turn = json!({ "key": "turn-1", "calls": [call] });

    let (mut first, url) = start().await;
    assert_eq!(send(http.get(format!("{url}/tools"))).await[0]["name"], "refund");
    let waiting = send(http.post(format!("{url}/turns")).json(&turn)).await[0].take();
    assert_eq!(waiting["waiting"]["metadata"], json!({ "cents": 1250 }));
    first.kill().await.unwrap();

    let (_second, url) = start().await;
    let id = waiting["id"].as_str().unwrap();
    let approve = || http.post(format!("{url}/calls/{id}/approve"));
    for request in [approve(), approve(), http.post(format!("{url}/turns")).json(&turn)] {
        let done = send(request).await[0].take();
        assert_eq!(
            (&done["provider_call_id"], &done["state"]),
            (&json!("call-1"), &json!("completed"))
        );
        assert_eq!(done["output"]["metadata"], json!({ "refund": 1 }));
    }
    let shop = rusqlite::Connection::open(directory.path().join("shop.db")).unwrap();
    let refunds =
        shop.query_row("SELECT group_concat(call) FROM refunds", [], |row| row.get::<_, String>(0));
    assert_eq!(refunds.unwrap(), id);
}
