use callsign::Json;
use callsign::model::{FinishReason, ModelErrorKind, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::failure::Failure;
use crate::wire::turn::{Arguments, Item, WireCall};
use crate::wire::{Assembler, Flow, Prompt, Turn, no_error};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk {
    response_id: Option<String>,
    model_version: Option<String>,
    candidates: Option<Vec<Candidate>>,
    prompt_feedback: Option<Value>,
    usage_metadata: Option<Tokens>,
    error: Option<Json>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate {
    content: Option<Parts>,
    finish_reason: Option<String>,
    finish_message: Option<String>,
}

#[derive(Deserialize)]
struct Parts {
    parts: Option<Vec<Json>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part {
    text: Option<String>,
    thought: Option<bool>,
    thought_signature: Option<Json>,
    function_call: Option<FunctionCall>,
}

#[derive(Deserialize)]
struct FunctionCall {
    id: Option<String>,
    name: Option<String>,
    args: Option<Json>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tokens {
    prompt_token_count: u64,
    tool_use_prompt_token_count: u64,
    cached_content_token_count: u64,
    candidates_token_count: u64,
    thoughts_token_count: u64,
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        let input = tokens.prompt_token_count.saturating_add(tokens.tool_use_prompt_token_count);
        let output = tokens.candidates_token_count.saturating_add(tokens.thoughts_token_count);
        Self::new(input, output).with_cache(tokens.cached_content_token_count, 0)
    }
}

#[derive(Default)]
pub(super) struct Draft {
    turn: Turn,
    finished: bool,
}

/// A whole answer is a stream of one event.
pub(super) fn read(body: &str, prompt: &Prompt<'_>) -> Result<Turn, Failure> {
    let mut draft = Box::<Draft>::default();
    draft.push(body, prompt)?;
    draft.finish(prompt)
}

impl Draft {
    /// Takes a part, and gives its text.
    fn add(&mut self, raw: Json) -> Result<String, Failure> {
        let Part { text, thought, thought_signature: signature, function_call } = raw.read()?;
        let items = &mut self.turn.items;
        match (function_call, text.filter(|_| thought != Some(true)), signature) {
            (Some(FunctionCall { id, name, args }), _, signature) => {
                let (name, arguments) = (name.unwrap_or_default(), Arguments::read(args.as_ref())?);
                items.push(Item::Call(WireCall { id, name, arguments, signature }));
            }
            (None, Some(text), None) => {
                self.turn.push_text(&text);
                return Ok(text);
            }
            // A signed part must not be joined with another.
            (None, Some(text), Some(signature)) if !text.is_empty() => {
                items.extend([Item::Text(text.clone()), Item::Opaque(signature)]);
                return Ok(text);
            }
            _ => items.push(Item::Opaque(raw)),
        }
        Ok(String::new())
    }

    fn end(&mut self, reason: &str, message: &str) -> Result<(), Failure> {
        let stopped = || format!("the model stopped with {reason} {message}").trim_end().to_owned();
        self.turn.cut = match reason {
            "" | "FINISH_REASON_UNSPECIFIED" => return Ok(()),
            "STOP" => None,
            "MAX_TOKENS" | "CONTINUATION" => Some(FinishReason::Length),
            "MISSING_THOUGHT_SIGNATURE" => {
                return Err(Failure::new(ModelErrorKind::Rejected, stopped()));
            }
            "MALFORMED_FUNCTION_CALL"
            | "MALFORMED_RESPONSE"
            | "UNEXPECTED_TOOL_CALL"
            | "TOO_MANY_TOOL_CALLS"
            | "OTHER" => {
                return Err(Failure::passing(ModelErrorKind::BadResponse, stopped()));
            }
            _ => Some(FinishReason::ContentFilter),
        };
        self.finished = true;
        Ok(())
    }
}

impl Assembler for Draft {
    fn push(&mut self, data: &str, _: &Prompt<'_>) -> Result<Flow, Failure> {
        let chunk: Chunk = serde_json::from_str(data)?;
        no_error(chunk.error.as_ref())?;
        if let Some(reason) =
            chunk.prompt_feedback.as_ref().and_then(|feedback| feedback["blockReason"].as_str())
        {
            return Err(Failure::new(
                ModelErrorKind::Rejected,
                format!("the prompt was blocked: {reason}"),
            ));
        }
        let turn = &mut self.turn;
        turn.id = chunk.response_id.or(turn.id.take());
        turn.model = chunk.model_version.or(turn.model.take());
        turn.usage = chunk.usage_metadata.map_or(turn.usage, Into::into);
        let mut text = String::new();
        if let Some(candidate) = chunk.candidates.into_iter().flatten().next() {
            for part in candidate.content.and_then(|content| content.parts).into_iter().flatten() {
                text += &self.add(part)?;
            }
            self.end(
                &candidate.finish_reason.unwrap_or_default(),
                &candidate.finish_message.unwrap_or_default(),
            )?;
        }
        Ok(Flow::More(text))
    }

    fn finish(self: Box<Self>, _: &Prompt<'_>) -> Result<Turn, Failure> {
        if self.finished { Ok(self.turn) } else { Err(Failure::ended_early()) }
    }
}
