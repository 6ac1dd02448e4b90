//! One answer, written as each provider would. The suite checks these against the vendors' SDKs.

use callsign_models::Api;
use serde_json::{Value, json};

use crate::provider_traffic::keep_for_sdk_check;
use crate::server::Reply;

/// Has characters that a careless round trip would change.
pub(crate) const SIGNATURE: &str = "c2ln+/8=";
pub(crate) const THOUGHT: &str = "hm,  \"é\"\n";

/// It used 100 input tokens, 60 of them cached, and 20 output tokens.
#[derive(Clone, Default)]
pub(crate) struct Answer {
    pub(crate) text: &'static str,
    pub(crate) calls: Vec<(&'static str, String, &'static str)>,
    pub(crate) reasons: bool,
    pub(crate) cut: bool,
}

impl Answer {
    pub(crate) fn text(text: &'static str) -> Self {
        Self { text, ..Self::default() }
    }

    pub(crate) fn call(mut self, id: &'static str, name: &str, arguments: &'static str) -> Self {
        self.calls.push((id, name.to_owned(), arguments));
        self
    }

    pub(crate) fn reply(&self, api: Api, stream: bool) -> Reply {
        let documents = self.documents(api, stream);
        if stream { Reply::events(documents) } else { Reply::json(200, &documents[0]) }
    }

    /// The body, or the data of each event.
    pub(crate) fn documents(&self, api: Api, stream: bool) -> Vec<String> {
        let (whole, events) = match api {
            Api::OpenAiChat => self.chat(),
            Api::OpenAiResponses => self.responses(),
            Api::Anthropic => self.anthropic(),
            _ => self.gemini(),
        };
        // Arguments go in as text, since a `Value` would round numbers and drop repeated keys.
        let fill = |document: Value| {
            let calls = self.calls.iter().enumerate();
            let text = calls.fold(document.to_string(), |text, (n, call)| {
                text.replace(&format!("\"@{n}\""), call.2)
            });
            keep_for_sdk_check(if stream { "event" } else { "answer" }, api.as_str(), &text);
            text
        };
        let mut documents: Vec<_> =
            if stream { events } else { vec![whole] }.into_iter().map(fill).collect();
        documents.extend((stream && api == Api::OpenAiChat).then(|| "[DONE]".to_owned()));
        documents
    }

    fn reason(&self, [stop, calls, cut]: [&'static str; 3]) -> &'static str {
        if self.cut {
            cut
        } else if self.calls.is_empty() {
            stop
        } else {
            calls
        }
    }

    fn chat(&self) -> (Value, Vec<Value>) {
        let usage = json!({"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120, "prompt_tokens_details": {"cached_tokens": 60}});
        let wrap = |object, choices, usage| json!({"id": "r1", "model": "m-1", "created": 1, "object": object, "choices": choices, "usage": usage});
        let chunk = |delta, reason: Option<&str>| {
            wrap(
                "chat.completion.chunk",
                json!([{"index": 0, "delta": delta, "finish_reason": reason}]),
                Value::Null,
            )
        };
        let reason = self.reason(["stop", "tool_calls", "length"]);
        let mut message = json!({"role": "assistant", "content": self.text, "tool_calls": []});
        let mut deltas = vec![json!({"role": "assistant"})];
        if self.reasons {
            message["reasoning_content"] = THOUGHT.into();
            deltas.extend(halves(THOUGHT).map(|half| json!({"reasoning_content": half})));
        }
        deltas.extend(halves(self.text).map(|half| json!({"content": half})));
        for (index, (id, name, arguments)) in self.calls.iter().enumerate() {
            let call = json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}});
            message["tool_calls"].as_array_mut().unwrap().push(call);
            deltas.push(json!({"tool_calls": [{"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": ""}}]}));
            deltas.extend(halves(arguments).map(
                |half| json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]}),
            ));
        }
        let mut events: Vec<_> = deltas.into_iter().map(|delta| chunk(delta, None)).collect();
        events.extend([
            chunk(json!({}), Some(reason)),
            wrap("chat.completion.chunk", json!([]), usage.clone()),
        ]);
        (
            wrap(
                "chat.completion",
                json!([{"index": 0, "message": message, "finish_reason": reason}]),
                usage,
            ),
            events,
        )
    }

    fn responses(&self) -> (Value, Vec<Value>) {
        let (mut output, mut events) = (Vec::new(), Vec::new());
        if self.reasons {
            let summary = json!([{"type": "summary_text", "text": THOUGHT}]);
            output.push(json!({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": SIGNATURE}));
        }
        if !self.text.is_empty() {
            let content = json!([{"type": "output_text", "text": self.text, "annotations": []}]);
            output.push(json!({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "phase": "commentary", "content": content}));
            events.extend(halves(self.text).map(|half| {
                json!({"type": "response.output_text.delta", "delta": half, "item_id": "msg_1", "output_index": 0, "content_index": 0, "logprobs": []})
            }));
        }
        output.extend(self.calls.iter().enumerate().map(|(n, (id, name, arguments))| {
            json!({"type": "function_call", "id": format!("fc_{n}"), "call_id": id, "name": name, "arguments": arguments})
        }));
        events.extend(output.iter().enumerate().map(|(n, item)| json!({"type": "response.output_item.done", "output_index": n, "item": item})));
        let status = self.reason(["completed", "completed", "incomplete"]);
        let whole = json!({
            "id": "r1", "model": "m-1", "object": "response", "created_at": 1, "status": status, "output": output,
            "parallel_tool_calls": true, "tool_choice": "auto", "tools": [],
            "incomplete_details": self.cut.then(|| json!({"reason": "max_output_tokens"})),
            "usage": {
                "input_tokens": 100, "output_tokens": 20, "total_tokens": 120, "output_tokens_details": {"reasoning_tokens": 5},
                "input_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 0},
            },
        });
        events.push(json!({"type": format!("response.{status}"), "response": whole}));
        events.iter_mut().enumerate().for_each(|(n, event)| event["sequence_number"] = n.into());
        (whole, events)
    }

    fn anthropic(&self) -> (Value, Vec<Value>) {
        // Each block whole, as it starts, and its deltas.
        let mut blocks: Vec<(Value, Value, Vec<Value>)> = Vec::new();
        let deltas = |kind: &str, key: &str, text| {
            halves(text).map(|half| json!({"type": kind, key: half})).to_vec()
        };
        if self.reasons {
            let block = |thinking, signature| json!({"type": "thinking", "thinking": thinking, "signature": signature});
            let mut grown = deltas("thinking_delta", "thinking", THOUGHT);
            grown.push(json!({"type": "signature_delta", "signature": SIGNATURE}));
            let redacted = json!({"type": "redacted_thinking", "data": SIGNATURE});
            blocks.extend([
                (block(THOUGHT, SIGNATURE), block("", ""), grown),
                (redacted.clone(), redacted, Vec::new()),
            ]);
        }
        let text = |text| json!({"type": "text", "text": text});
        blocks.push((text(self.text), text(""), deltas("text_delta", "text", self.text)));
        for (n, (id, name, arguments)) in self.calls.iter().enumerate() {
            let block = |input| json!({"type": "tool_use", "id": id, "name": name, "input": input});
            blocks.push((
                block(json!(format!("@{n}"))),
                block(json!({})),
                deltas("input_json_delta", "partial_json", arguments),
            ));
        }
        let message = |content: Vec<Value>, reason: Option<&str>, output_tokens| {
            let usage = json!({"input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10, "output_tokens": output_tokens});
            json!({"id": "r1", "model": "m-1", "type": "message", "role": "assistant", "content": content, "stop_reason": reason, "usage": usage})
        };
        let reason = self.reason(["end_turn", "tool_use", "max_tokens"]);
        let mut events =
            vec![json!({"type": "message_start", "message": message(Vec::new(), None, 1)})];
        for (index, (_, start, deltas)) in blocks.iter().enumerate() {
            events.push(
                json!({"type": "content_block_start", "index": index, "content_block": start}),
            );
            events.extend(deltas.iter().map(
                |delta| json!({"type": "content_block_delta", "index": index, "delta": delta}),
            ));
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        events.push(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 20}}));
        events.push(json!({"type": "message_stop"}));
        (message(blocks.into_iter().map(|block| block.0).collect(), Some(reason), 20), events)
    }

    fn gemini(&self) -> (Value, Vec<Value>) {
        let mut parts =
            Vec::from_iter(self.reasons.then(|| json!({"text": THOUGHT, "thought": true})));
        parts.extend(
            halves(self.text)
                .into_iter()
                .filter(|half| !half.is_empty())
                .map(|half| json!({"text": half})),
        );
        let signed =
            if self.calls.is_empty() { parts.len().saturating_sub(1) } else { parts.len() };
        let calls = self.calls.iter().enumerate();
        parts.extend(calls.map(|(n, (id, name, _))| json!({"functionCall": {"id": id, "name": name, "args": format!("@{n}")}})));
        if self.reasons {
            parts[signed]["thoughtSignature"] = SIGNATURE.into();
        }
        let usage = json!({"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 15, "thoughtsTokenCount": 5});
        let chunk = |parts: &[Value], reason: Option<&str>| {
            let candidate =
                json!({"content": {"role": "model", "parts": parts}, "finishReason": reason});
            json!({"responseId": "r1", "modelVersion": "m-1", "candidates": [candidate], "usageMetadata": usage})
        };
        let reason = Some(self.reason(["STOP", "STOP", "MAX_TOKENS"]));
        (
            chunk(&parts, reason),
            parts.chunks(1).map(|part| chunk(part, None)).chain([chunk(&[], reason)]).collect(),
        )
    }
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}
