use callsign_models::{Api, ModelConfig};
use serde_json::{Value, json};

use crate::answers::Answer;
use crate::server::Server;
use crate::support::{APIS, Ask, select};

fn table(more: Value) -> Result<ModelConfig, serde_json::Error> {
    let mut table = json!({"api": "openai-chat", "model": "m"});
    table.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    serde_json::from_value(table)
}

#[test]
fn a_bad_table_is_refused_by_its_key() {
    assert!(
        table(json!({"api_key": "sk"}))
            .unwrap_err()
            .to_string()
            .contains("unknown field `api_key`")
    );
    assert!(
        table(json!({"api": "openai"})).unwrap_err().to_string().contains("`openai-responses`")
    );
    assert!(
        table(json!({"timeout_seconds": -1})).unwrap_err().to_string().contains("seconds above 0")
    );
    for (key, more) in [
        ("model", json!({"model": " "})),
        ("base_url", json!({"base_url": "localhost:8080"})),
        ("base_url", json!({"base_url": "https://me:sk-1@example.test"})),
        ("api_key_env", json!({"api_key_env": "sk-1"})),
        ("credential", json!({"api_key_env": "A", "credential": "b"})),
        ("api_version", json!({"api_version": "1"})),
        ("api_key_header", json!({"api_key_header": "a b"})),
        ("headers", json!({"headers": {"x-a": "sk-1\n"}})),
        ("temperature", json!({"temperature": -1})),
        ("max_tokens", json!({"max_tokens": 0})),
    ] {
        let error = table(more).unwrap().build().unwrap_err();
        assert!(error.key() == key && !error.to_string().contains("sk-1"), "{error}");
    }
}

#[tokio::test]
async fn settings_reach_each_api_under_its_own_names() {
    let limits =
        ["max_tokens", "max_output_tokens", "max_tokens", "generationConfig/maxOutputTokens"];
    for (api, limit) in APIS.into_iter().zip(limits) {
        let server = Server::start([Answer::text("ok").reply(api, true)]).await;
        let more = json!({"api": api.as_str(), "base_url": server.url, "max_tokens": 7, "temperature": 0.5, "stream": true,
            "headers": {"X-Team": "a"}, "timeout_seconds": 300, "retries": 0});
        Ask::new().of(&table(more).unwrap().build().unwrap(), false).await.unwrap();
        let sent = server.last();
        assert_eq!(select(&sent.json(), limit), [7]);
        assert!(sent.body.contains(r#""temperature":0.5"#));
        assert_eq!((sent.header("x-team"), sent.header("authorization")), (Some("a"), None));
    }
}

#[tokio::test]
async fn the_extra_body_is_merged_into_the_request() {
    let server = Server::start([Answer::text("ok").reply(Api::Gemini, false)]).await;
    let config = (server.config(Api::Gemini).with_max_tokens(7))
        .with_extra_body("generationConfig", json!({"topK": 3}))
        .with_extra_body("tools", Value::Null);
    Ask::new().of(&config.build().unwrap(), false).await.unwrap();
    let sent = server.last().json();
    assert_eq!(
        (&sent["generationConfig"], sent.get("tools")),
        (&json!({"maxOutputTokens": 7, "topK": 3}), None)
    );
}
