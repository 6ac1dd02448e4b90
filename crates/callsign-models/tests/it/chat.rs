//! Servers that claim to speak Chat Completions.

use callsign::model::{FinishReason, ModelResponse};
use callsign_models::Api;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::answers::Answer;
use crate::server::{Reply, Server};
use crate::support::{APIS, Ask, History, calls};

type Fragment<'a> = (Option<usize>, Option<&'a str>, Option<&'a str>, &'a str);

fn stream(fragments: &[Fragment<'_>], finish_reason: Option<&str>) -> Vec<String> {
    let event = |(index, id, name, arguments): &Fragment<'_>| {
        let call =
            json!({"index": index, "id": id, "function": {"name": name, "arguments": arguments}});
        json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": finish_reason}]})
            .to_string()
    };
    fragments.iter().map(event).chain(["[DONE]".to_owned()]).collect()
}

async fn read(reply: Reply) -> ModelResponse {
    Ask::new().of(&Server::start([reply]).await.model(Api::OpenAiChat), true).await.unwrap()
}

#[tokio::test]
async fn echoes_and_placeholders_make_no_second_call() {
    let (at, id, name, whole) = (Some(0), Some("a"), Some("lookup"), r#"{"q":1}"#);
    let cases: [&[Fragment<'_>]; 6] = [
        &[(at, id, name, r#"{"q""#), (at, None, None, ":1}"), (at, id, name, whole)],
        &[(at, id, name, whole), (at, None, None, whole)],
        &[(at, id, name, whole), (at, id, name, "")],
        &[(at, id, name, "{}"), (at, None, None, r#"{"q""#), (at, None, None, ":1}")],
        &[(at, id, Some("look"), ""), (at, None, Some("up"), ""), (at, Some(""), Some(""), whole)],
        &[(at, None, name, whole), (at, id, None, ""), (Some(1), Some(""), Some(""), "")],
    ];
    for fragments in cases {
        assert_eq!(
            calls(&read(Reply::events(stream(fragments, None))).await),
            [("a", "lookup", whole)],
            "{fragments:?}"
        );
    }
}

#[tokio::test]
async fn calls_without_arguments_stay_apart_under_one_index() {
    let fragments = [
        (Some(0), None, Some("lookup"), ""),
        (Some(0), Some("a"), Some("send"), ""),
        (Some(0), Some("b"), Some("send"), ""),
    ];
    let response = read(Reply::events(stream(&fragments, None))).await;
    assert_eq!(calls(&response), [("none", "lookup", ""), ("a", "send", ""), ("b", "send", "")]);
}

#[tokio::test]
async fn a_finish_reason_on_every_chunk_does_not_end_the_stream() {
    let fragments = [
        (Some(0), Some("a"), Some("send"), ""),
        (Some(0), None, None, "{"),
        (Some(0), None, None, "}"),
    ];
    let events = stream(&fragments, Some("stop"));
    let response = read(Reply::events(&events)).await;
    assert_eq!(
        (calls(&response), response.finish_reason()),
        (vec![("a", "send", "{}")], FinishReason::ToolCall)
    );
    for end in 1..events.len() {
        let server = Server::start([Reply::events(&events[..end])]).await;
        assert!(Ask::new().of(&server.model(Api::OpenAiChat), true).await.is_err());
    }
}

#[tokio::test]
async fn loose_shapes_are_read_and_a_servers_own_fields_go_back() {
    let extra = json!({"google": {"thought_signature": "c2ln"}});
    let message = json!({"content": [{"type": "text", "text": "Hi"}], "tool_calls": [
        {"id": 7, "function": {"name": "lookup", "arguments": {"q": 1}}, "extra_content": extra},
        {"id": "functions.send:0", "function": {"name": "send", "arguments": null}},
        {"function": {"name": "send"}},
    ]});
    let response = read(Reply::json(200, json!({"choices": [{"message": message}]}))).await;
    assert_eq!(response.text(), "Hi");
    assert_eq!(
        calls(&response),
        [("7", "lookup", r#"{"q":1}"#), ("functions.send:0", "send", ""), ("none", "send", "")]
    );

    let ask = Ask::new().after(response.parts());
    let sent = ask.sent(Api::OpenAiChat).await;
    assert_eq!(sent.json()["messages"][2]["tool_calls"][0]["extra_content"], extra);
    assert_eq!(
        History::of(Api::OpenAiChat, &sent).result_ids,
        ["7", "functions.send:0", "call00002"]
    );
    assert_eq!(
        History::of(Api::Anthropic, &ask.sent(Api::Anthropic).await).result_ids,
        ["7", "call00001", "call00002"]
    );
}

/// Runs a check on seeded cases against one server. `PROPTEST_CASES` asks for more.
fn for_all<S: Strategy>(strategy: S, check: impl AsyncFn(&Server, S::Value)) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let server = runtime.block_on(Server::start([]));
    let config =
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&strategy, |case| {
        runtime.block_on(check(&server, case));
        Ok(())
    });
    outcome.unwrap();
}

/// The ways in which one server labels its fragments.
#[derive(Debug, Clone, Copy)]
struct Habits {
    /// Per call, always 0, none, or per fragment.
    index: u8,
    /// First fragment only, every fragment, none, one for all calls, or a new one each time.
    id: u8,
    /// Before the arguments, after them, or on every fragment.
    name: u8,
    interleaved: bool,
}

impl Habits {
    /// Leaves out the mixtures that no reader could tell from another stream.
    fn is_readable(&self) -> bool {
        let counts_fragments = self.index == 3 && (self.name != 0 || !matches!(self.id, 0 | 2));
        let hides_owner = self.interleaved && !(self.index == 0 || self.index == 2 && self.id == 1);
        !(counts_fragments || hides_owner || self.id == 4 && self.name != 0)
    }
}

#[test]
fn calls_are_assembled_whatever_the_servers_habits() {
    let habits = (0..4u8, 0..5u8, 0..3u8, any::<bool>())
        .prop_map(|(index, id, name, interleaved)| Habits { index, id, name, interleaved });
    let call = (prop::sample::select(&["lookup", "send"][..]), r#"[{}"\\aé🦀 ]{0,8}"#, 1..12usize);
    let strategy = (
        habits.prop_filter("readable", Habits::is_readable),
        prop::collection::vec(call, 1..4),
        1..400usize,
    );
    for_all(strategy, async |server, (habits, made, piece_bytes)| {
        let (mut fragments, mut expected) = (Vec::new(), Vec::new());
        for (n, (name, text, letters)) in made.into_iter().enumerate() {
            let arguments = json!({"n": n, "o": {"q": text}}).to_string();
            let mut pieces: Vec<String> =
                Vec::from_iter(arguments.chars()).chunks(letters).map(String::from_iter).collect();
            pieces.insert(if habits.name == 1 { pieces.len() } else { 0 }, String::new());
            let id = |place| match habits.id {
                0 => (place == 0).then(|| format!("id{n}")),
                1 => Some(format!("id{n}")),
                2 => None,
                3 => Some("same".to_owned()),
                _ => Some(format!("id{n}-{place}")),
            };
            expected.push((id(0).unwrap_or("none".to_owned()), name, arguments));
            for (place, piece) in pieces.into_iter().enumerate() {
                let index =
                    [Some(n), Some(0), None, Some(fragments.len())][usize::from(habits.index)];
                fragments.push((
                    place,
                    index,
                    id(place),
                    (habits.name == 2 || piece.is_empty()).then_some(name),
                    piece,
                ));
            }
        }
        if habits.interleaved {
            fragments.sort_by_key(|fragment| fragment.0);
        }
        let fragments: Vec<_> = fragments
            .iter()
            .map(|(_, index, id, name, piece)| (*index, id.as_deref(), *name, &**piece))
            .collect();
        server.push(Reply { piece_bytes, ..Reply::events(stream(&fragments, None)) });
        let response = Ask::new().of(&server.model(Api::OpenAiChat), true).await.unwrap();
        assert_eq!(
            calls(&response),
            Vec::from_iter(expected.iter().map(|(id, name, text)| (&**id, *name, &**text)))
        );
    });
}

/// Replaces the value that `choices` leads to.
fn damage(value: &mut Value, choices: &[usize], with: Value) {
    let mut children: Vec<_> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(members) => members.values_mut().collect(),
        _ => Vec::new(),
    };
    match (choices.split_first(), children.len()) {
        (Some((choice, rest)), count @ 1..) => {
            damage(children.swap_remove(choice % count), rest, with)
        }
        _ => *value = with,
    }
}

#[test]
fn damaged_streams_give_an_error_or_a_turn_that_can_be_sent_back() {
    let answer = Answer { reasons: true, ..Answer::text("Hi é") }
        .call("1", "lookup", r#"{"q":"x"}"#)
        .call("2", "send", "{}");
    let odd = vec![
        json!(null),
        json!(u64::MAX),
        json!(-1),
        json!(""),
        json!("}{"),
        json!([]),
        json!({}),
        json!([null]),
    ];
    let edit =
        (0..4u8, 0..99usize, prop::collection::vec(0..99usize, 1..8), prop::sample::select(odd));
    for_all(
        (prop::sample::select(&APIS[..]), prop::collection::vec(edit, 1..4)),
        async |server, (api, edits)| {
            let mut events = answer.documents(api, true);
            for (kind, place, choices, with) in edits {
                let (place, other) = (place % events.len(), choices[0] % events.len());
                match kind {
                    0 => _ = events.remove(place),
                    1 => events.insert(other, events[place].clone()),
                    2 => events.swap(place, other),
                    _ => {
                        let mut event = serde_json::from_str(&events[place]).unwrap_or_default();
                        damage(&mut event, &choices, with);
                        events[place] = event.to_string();
                    }
                }
            }
            server.push(Reply::events(events));
            let model = server.model(api);
            let Ok(response) = Ask::new().of(&model, true).await else { return };
            server.push(Answer::text("ok").reply(api, false));
            Ask::new().after(response.parts()).of(&model, false).await.unwrap();
            let history = History::of(api, &server.last());
            assert_eq!(history.call_ids, history.result_ids);
            assert!(
                history.arguments.iter().all(Value::is_object)
                    && history.results.len() >= response.calls().count()
            );
        },
    );
}
