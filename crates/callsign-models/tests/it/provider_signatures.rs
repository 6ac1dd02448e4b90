//! Reasoning goes back to the provider that made it, and to no other.

use callsign::model::{Message, Part};
use callsign_models::Api;
use serde_json::{Value, json};

use crate::answers::{Answer, SIGNATURE, THOUGHT};
use crate::provider_contract::answered;
use crate::server::Server;
use crate::support::{APIS, Ask, History, modes, select};

fn reasoned() -> Answer {
    Answer { reasons: true, ..Answer::text("Looking.") }
        .call("1", "lookup", "{}")
        .call("2", "send", "{}")
}

/// The parts of an answer, after they were stored and read again.
async fn stored(answer: &Answer, api: Api, stream: bool) -> Vec<Part> {
    let response = answered(answer, api, stream).await;
    assert_eq!(response.text(), answer.text);
    serde_json::from_str(&serde_json::to_string(response.parts()).unwrap()).unwrap()
}

#[tokio::test]
async fn reasoning_goes_back_unchanged_and_in_its_place() {
    for (api, stream) in modes() {
        let sent = Ask::new().after(&stored(&reasoned(), api, stream).await).sent(api).await.json();
        match api {
            Api::OpenAiChat => assert_eq!(sent["messages"][2]["reasoning_content"], THOUGHT),
            Api::OpenAiResponses => {
                let original: Value =
                    serde_json::from_str(&reasoned().documents(api, false)[0]).unwrap();
                assert_eq!(
                    sent["input"].as_array().unwrap()[1..5],
                    original["output"].as_array().unwrap()[..]
                );
                assert_eq!(sent["store"], false);
            }
            Api::Anthropic => {
                let blocks = &sent["messages"][1]["content"];
                assert_eq!(
                    blocks[0],
                    json!({"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE})
                );
                assert_eq!(blocks[1], json!({"type": "redacted_thinking", "data": SIGNATURE}));
            }
            _ => {
                let parts = &sent["contents"][1]["parts"];
                assert_eq!(parts[0], json!({"text": THOUGHT, "thought": true}));
                assert_eq!(
                    [&parts[2]["thoughtSignature"], &parts[3]["thoughtSignature"]],
                    [&json!(SIGNATURE), &Value::Null]
                );
            }
        }
    }
}

#[tokio::test]
async fn a_signature_on_text_stays_on_that_text() {
    let parts = stored(&Answer { reasons: true, ..Answer::text("abcd") }, Api::Gemini, true).await;
    let sent = Ask::new().after(&parts).sent(Api::Gemini).await.json();
    assert_eq!(
        select(&sent, "contents/role=model/parts/*")[1..],
        [json!({"text": "ab"}), json!({"text": "cd", "thoughtSignature": SIGNATURE})]
    );
}

#[tokio::test]
async fn a_history_moves_to_any_other_provider_without_its_reasoning() {
    for from in APIS {
        let ask = Ask::new().after(&stored(&reasoned(), from, false).await);
        for to in APIS {
            let server = Server::start([Answer::text("ok").reply(to, false)]).await;
            // The same API on another host is another provider.
            let url = if to == from {
                server.url.replace("127.0.0.1", "localhost")
            } else {
                server.url.clone()
            };
            ask.of(&server.config(to).with_base_url(url + "/v1").build().unwrap(), false)
                .await
                .unwrap();
            let sent = server.last();
            assert!(!sent.body.contains(SIGNATURE) && !sent.body.contains("hm,"), "{from} to {to}");
            assert_eq!(History::of(to, &sent).result_ids, ["1", "2"]);
            assert_eq!(
                sent.body.matches("skip_thought_signature_validator").count(),
                usize::from(to == Api::Gemini)
            );
        }
    }
}

#[tokio::test]
async fn reasoning_that_led_to_nothing_is_not_sent_back() {
    for api in [Api::OpenAiResponses, Api::Anthropic] {
        let parts =
            stored(&Answer { reasons: true, cut: true, ..Answer::default() }, api, false).await;
        let messages =
            vec![Message::user("Hi"), Message::Assistant(parts.into()), Message::user("Go on")];
        assert!(!Ask { messages, ..Ask::new() }.sent(api).await.body.contains(SIGNATURE));
    }
}
