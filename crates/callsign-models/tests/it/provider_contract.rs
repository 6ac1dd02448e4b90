//! What every provider must do, whole and streamed.

use std::collections::HashSet;

use callsign::model::{
    FinishReason, Message, ModelErrorKind, ModelResponse, Part, ToolCall, ToolResult,
};
use callsign::{ArgumentsError, Content, Image};
use callsign_models::Api;
use serde_json::{Value, json};

use crate::answers::Answer;
use crate::server::{Reply, Server};
use crate::support::{APIS, Ask, History, call, calls, modes, select, tool};

pub(crate) async fn answered(answer: &Answer, api: Api, stream: bool) -> ModelResponse {
    let server = Server::start([answer.reply(api, stream)]).await;
    Ask::new().of(&server.model(api), stream).await.unwrap()
}

#[tokio::test]
async fn text_comes_with_its_usage_even_when_each_byte_arrives_alone() {
    for (api, stream) in modes() {
        let server = Server::start([Reply {
            piece_bytes: 1,
            ..Answer::text("Grüße, 世界 🦀").reply(api, stream)
        }])
        .await;
        let ask = Ask::new();
        let response = ask.of(&server.model(api), stream).await.unwrap();
        assert_eq!(response.text(), "Grüße, 世界 🦀");
        assert_eq!(
            (response.id(), response.model(), response.finish_reason()),
            (Some("r1"), Some("m-1"), FinishReason::Stop)
        );
        let usage = response.usage();
        assert_eq!(
            (usage.input_tokens(), usage.cache_read_tokens(), usage.output_tokens()),
            (100, 60, 20)
        );
        assert_eq!(usage.cache_write_tokens(), if api == Api::Anthropic { 10 } else { 0 });
        assert_eq!(
            *ask.heard.0.lock().unwrap(),
            if stream { &["Grüße, ", "世界 🦀"][..] } else { &[] }
        );
        assert_eq!(
            server.last().json()["stream"] == true || server.last().target.ends_with("alt=sse"),
            stream
        );
    }
}

#[tokio::test]
async fn parallel_calls_go_back_with_their_own_ids_and_every_digit() {
    let exact = r#"{"z":9007199254740993,"big":123456789012345678901234567890,"a":1.10}"#;
    let answer =
        Answer::text("Looking.").call("call-1", "lookup", exact).call("call-2", "send", "{}");
    for (api, stream) in modes() {
        let response = answered(&answer, api, stream).await;
        assert_eq!(calls(&response), [("call-1", "lookup", exact), ("call-2", "send", "{}")]);
        assert_eq!(response.finish_reason(), FinishReason::ToolCall);

        let sent = Ask::new().after(response.parts()).sent(api).await;
        let history = History::of(api, &sent);
        assert_eq!(history.call_ids, ["call-1", "call-2"]);
        assert_eq!(history.result_ids, history.call_ids);
        assert_eq!(history.results, ["result 0", "result 1"]);
        assert!(
            sent.body.replace('\\', "").contains(exact)
                && sent.body.contains("Looking.")
                && sent.body.contains("Be brief.")
        );
    }
}

#[tokio::test]
async fn identical_calls_with_empty_or_repeated_ids_stay_distinct() {
    for id in ["", "same"] {
        let answer =
            Answer::default().call(id, "send", r#"{"q":"x"}"#).call(id, "send", r#"{"q":"x"}"#);
        for (api, stream) in modes() {
            assert_eq!(
                calls(&answered(&answer, api, stream).await),
                [(id, "send", r#"{"q":"x"}"#); 2]
            );
        }
    }
}

#[tokio::test]
async fn a_repeated_key_reaches_the_parser_that_refuses_it() {
    for (api, stream) in modes() {
        let response =
            answered(&Answer::default().call("c", "send", r#"{"to":"a","to":"b"}"#), api, stream)
                .await;
        assert!(matches!(
            response.calls().next().unwrap().arguments(),
            Err(ArgumentsError::Invalid(_))
        ));
    }
}

#[tokio::test]
async fn a_call_cut_off_by_the_token_limit_never_has_valid_arguments() {
    for (api, stream) in modes() {
        let parsed_by_server = api == Api::Gemini || api == Api::Anthropic && !stream;
        for rest in if parsed_by_server {
            ["{}", r#"{"path":"/a"}"#]
        } else {
            ["", r#"{"path":"/a","text":"hel"#]
        } {
            let answer = Answer { cut: true, ..Answer::default() }
                .call("1", "lookup", "{}")
                .call("2", "send", rest);
            let response = answered(&answer, api, stream).await;
            let errors: Vec<_> = response.calls().map(|call| call.arguments().err()).collect();
            assert_eq!(errors, [None, Some(&ArgumentsError::CutOff)]);
            assert_eq!(response.finish_reason(), FinishReason::Length);
            let history = History::of(api, &Ask::new().after(response.parts()).sent(api).await);
            assert_eq!(history.arguments, [json!({}), json!({})]);
        }
    }
}

#[tokio::test]
async fn an_answer_that_ends_at_any_byte_gives_all_its_calls_or_none() {
    let answer =
        Answer::text("é").call("1", "lookup", r#"{"q":"x"}"#).call("2", "send", r#"{"q":"y"}"#);
    for (api, stream) in modes() {
        let (whole, server) = (answer.reply(api, stream), Server::start([]).await);
        let (model, mut failures) = (server.model(api), 0);
        let at_a_boundary =
            |end: &usize| end.is_multiple_of(29) || whole.body[..*end].ends_with(b"\n");
        for end in (0..whole.body.len()).filter(at_a_boundary) {
            server.push(Reply { body: whole.body[..end].to_vec(), ..whole.clone() });
            match Ask::new().of(&model, stream).await {
                Ok(response) => assert_eq!(
                    calls(&response),
                    [("1", "lookup", r#"{"q":"x"}"#), ("2", "send", r#"{"q":"y"}"#)]
                ),
                Err(error) => {
                    assert_eq!(error.kind(), ModelErrorKind::BadResponse, "{error}");
                    failures += 1;
                }
            }
        }
        assert!(failures > 10);
    }
}

#[tokio::test]
async fn ids_that_a_provider_refuses_get_stable_substitutes_on_call_and_result() {
    let long = "x".repeat(65);
    let first = ["fine", "fine", "a.b:0 é", &long, "call00001"].map(|id| call(id, "lookup", "{}"));
    let second = [
        call("fine", "send", "{}"),
        call("", "send", "{}"),
        Part::Call(ToolCall::new("send", "not JSON")),
    ];
    for api in APIS {
        let earlier = History::of(api, &Ask::new().after(&first).sent(api).await);
        let later = History::of(api, &Ask::new().after(&first).after(&second).sent(api).await);
        assert_eq!(earlier.call_ids[0], "fine");
        assert!(later.call_ids.starts_with(&earlier.call_ids));
        assert_eq!(later.call_ids, later.result_ids);
        assert_eq!(later.arguments, vec![json!({}); 8]);
        let ids: HashSet<_> = later.call_ids.iter().map(|id| id.as_str().unwrap()).collect();
        // Gemini pairs calls that have no id by their order.
        assert_eq!(ids.len(), if api == Api::Gemini { 6 } else { 8 });
        assert!(
            ids.iter()
                .all(|id| (1..=40).contains(&id.len()) && id.chars().all(char::is_alphanumeric)),
            "{ids:?}"
        );
    }
}

#[tokio::test]
async fn names_that_a_provider_refuses_are_mapped_there_and_back() {
    let long = |end| "n".repeat(130) + end;
    let names = [
        "files.read",
        "files_read",
        "files/read",
        "9 lives",
        "読む",
        "書く",
        &long("a"),
        &long("b"),
    ];
    for (api, stream) in modes() {
        let ask = || Ask { tools: names.map(tool).into(), ..Ask::new() };
        let offered = History::of(api, &ask().sent(api).await).tools;
        let offered: Vec<_> = offered.iter().map(|tool| tool["name"].as_str().unwrap()).collect();
        let (limit, marks) = if api == Api::Gemini { (128, "_-.:") } else { (64, "_-") };
        for name in &offered {
            assert!(
                name.len() <= limit
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c)),
                "{name}"
            );
            assert!(api != Api::Gemini || !name.starts_with(char::is_numeric));
        }
        assert_eq!(offered[1], "files_read");

        let answer = offered
            .iter()
            .chain(&["made.up!"])
            .fold(Answer::default(), |answer, name| answer.call("c", name, "{}"));
        let server = Server::start([answer.reply(api, stream)]).await;
        let response = ask().of(&server.model(api), stream).await.unwrap();
        assert!(response.calls().map(ToolCall::name).eq(names.into_iter().chain(["made.up!"])));
        let replayed = History::of(api, &ask().after(response.parts()).sent(api).await).names;
        assert_eq!(replayed[..8], offered);
        assert!(!replayed[8].to_string().contains('!'));
    }
}

#[tokio::test]
async fn images_are_image_parts_and_errors_are_marked() {
    let image = |media_type, data| Content::from(Image::from_base64(media_type, data));
    let [shot, send] = ["1", "2"].map(|id| ToolCall::new("lookup", "{}").with_provider_call_id(id));
    let content = ["A chart.".into(), image("image/png", "UE5H"), image("image/svg+xml", "U1ZH")];
    let messages = vec![
        Message::User(["Look".into(), image("image/jpeg", "SlBH")].into()),
        Message::Assistant([Part::Call(shot.clone()), Part::Call(send.clone())].into()),
        Message::Results(
            [ToolResult::new(&shot, content), ToolResult::error(&send, "no access")].into(),
        ),
    ];
    let url = "data:image/png;base64,UE5H";
    for (api, path, expected, error) in [
        (
            Api::OpenAiChat,
            "messages/role=user/content/*/image_url/url",
            url,
            r#""Error: no access""#,
        ),
        (
            Api::OpenAiResponses,
            "input/*/output/type=input_image/image_url",
            url,
            r#""Error: no access""#,
        ),
        (
            Api::Anthropic,
            "messages/*/content/*/content/type=image/source/data",
            "UE5H",
            r#""is_error":true"#,
        ),
        (
            Api::Gemini,
            "contents/*/parts/*/functionResponse/parts/*/inlineData/data",
            "UE5H",
            r#"{"error":"no access"}"#,
        ),
    ] {
        let sent = Ask { messages: messages.clone(), ..Ask::new() }.sent(api).await;
        assert_eq!(select(&sent.json(), path).pop().unwrap(), expected);
        assert_eq!(["UE5H", "SlBH", "U1ZH"].map(|data| sent.body.matches(data).count()), [1, 1, 0]);
        assert!(
            sent.body.contains(error)
                && sent.body.contains("cannot be shown")
                && sent.body.contains("A chart.")
        );
    }
}

#[tokio::test]
async fn empty_messages_are_left_out_where_they_would_be_refused() {
    let ask = Ask::new().after(&[]).after(&[Part::Text(String::new())]);
    assert_eq!(
        select(&ask.sent(Api::OpenAiChat).await.json(), "messages/role=assistant"),
        [] as [Value; 0]
    );
    assert_eq!(select(&ask.sent(Api::Anthropic).await.json(), "messages/*/role"), ["user"]);
    assert_eq!(select(&ask.sent(Api::Gemini).await.json(), "contents/*/role"), ["user"]);
}

#[tokio::test]
async fn the_form_of_an_answer_need_not_be_the_one_asked_for() {
    for (api, stream) in modes() {
        let server = Server::start([Answer::text("ok").reply(api, !stream)]).await;
        assert_eq!(Ask::new().of(&server.model(api), stream).await.unwrap().text(), "ok");
    }
}

#[tokio::test]
async fn anthropic_is_asked_to_cache_unless_that_is_turned_off() {
    let ask = Ask::new().after(&[call("1", "send", "{}")]).after(&[call("2", "send", "{}")]);
    let sent = ask.sent(Api::Anthropic).await.json();
    assert_eq!(select(&sent, "system/*/cache_control/type"), ["ephemeral"]);
    assert_eq!(select(&sent, "messages/*/content/type=tool_result/cache_control").len(), 2);
    assert_eq!(sent.to_string().matches("cache_control").count(), 3);

    let server = Server::start([Answer::text("ok").reply(Api::Anthropic, false)]).await;
    ask.of(&server.config(Api::Anthropic).with_prompt_cache(false).build().unwrap(), false)
        .await
        .unwrap();
    assert!(!server.last().body.contains("cache_control"));
}
