//! Streamed responses, and those in the background.

use reqwest::Method;
use serde_json::{Value, json};

use crate::responses::output_text;
use crate::support::stream::Events;
use crate::support::{Client, TestServer, each, text};

pub(crate) async fn stream(client: &Client, input: &str, background: bool) -> Events {
    let request =
        json!({"model": "assistant", "input": input, "stream": true, "background": background});
    Events::open(client.request(Method::POST, "/v1/responses").json(&request)).await
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn concurrent_streams_each_give_their_text_once_and_in_order() {
    let server = TestServer::start().await;
    let admin = server.admin();
    let streams = (0..20).map(async |_| stream(&admin, "lookup {}", false).await.rest().await);
    for events in futures_util::future::join_all(streams).await {
        let (last, events) = (events.last().unwrap()["response"].clone(), Value::from(events));
        let kinds = "created in_progress output_item.added mcp_call.in_progress mcp_call.completed output_item.done output_item.added \
            content_part.added output_text.delta output_text.delta output_text.done content_part.done output_item.done completed";
        assert_eq!(
            each(&events, "type"),
            kinds.split(' ').map(|kind| format!("response.{kind}")).collect::<Value>()
        );
        assert_eq!(each(&events, "sequence_number"), (0..14).collect::<Value>());
        assert_eq!([&events[8]["delta"], &events[9]["delta"]], ["Results: ", "found"]);
        assert_eq!(json!([events[5]["item"], events[12]["item"]]), last["output"]);
        assert_eq!(admin.get(&format!("/v1/responses/{}", text(&last["id"]))).await.1, last);
    }
}

#[tokio::test]
async fn a_background_stream_is_taken_up_at_any_event() {
    let server = TestServer::start().await;
    let admin = server.admin();
    let whole = stream(&admin, "lookup {}", true).await.rest().await;
    assert_eq!(output_text(&whole.last().unwrap()["response"]), "Results: found");
    for seen in 0..whole.len() {
        let path = format!(
            "/v1/responses/{}?stream=true&starting_after={seen}",
            text(&whole[0]["response"]["id"])
        );
        assert_eq!(
            Events::open(admin.request(Method::GET, &path)).await.rest().await,
            whole[seen + 1..]
        );
    }
}

#[tokio::test]
async fn hanging_up_cancels_a_run_unless_it_is_in_the_background() {
    let server = TestServer::start().await;
    let admin = server.admin();
    let mut begun = Vec::new();
    for background in [true, false] {
        let mut events = stream(&admin, "hang {}", background).await;
        begun.push(events.until("response.created").await["response"].take());
        events.until("response.mcp_call.in_progress").await;
    }
    admin.when(&begun[1]["callsign"], "cancelled").await;
    let path = format!("/v1/responses/{}", text(&begun[0]["id"]));
    assert_eq!(admin.get(&path).await.1["status"], "in_progress");
    assert_eq!(
        admin
            .post("/v1/responses", json!({"previous_response_id": begun[0]["id"], "input": "Hi"}))
            .await
            .0,
        409
    );
    assert_eq!(admin.ok(&format!("{path}/cancel"), json!({})).await["status"], "cancelled");
}
