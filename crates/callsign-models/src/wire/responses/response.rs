use callsign::Json;
use callsign::model::FinishReason;
use serde::Deserialize;
use serde_json::Value;

use crate::failure::Failure;
use crate::wire::node::object;
use crate::wire::turn::{Arguments, Item, OpenAiUsage, WireCall};
use crate::wire::{Assembler, Flow, Prompt, Turn, no_error};

#[derive(Deserialize)]
struct Response {
    id: Option<String>,
    model: Option<String>,
    status: Option<String>,
    output: Option<Vec<Json>>,
    usage: Option<OpenAiUsage>,
    incomplete_details: Option<Value>,
    error: Option<Json>,
}

#[derive(Deserialize)]
struct OutputItem {
    r#type: String,
    id: Option<String>,
    phase: Option<String>,
    content: Option<Value>,
    call_id: Option<String>,
    name: Option<String>,
    arguments: Option<Json>,
}

pub(super) fn read(body: &str) -> Result<Turn, Failure> {
    serde_json::from_str::<Response>(body)?.into_turn()
}

impl Response {
    fn into_turn(self) -> Result<Turn, Failure> {
        no_error(self.error.as_ref())?;
        let filtered =
            self.incomplete_details.is_some_and(|details| details["reason"] == "content_filter");
        let cut = match self.status.as_deref() {
            None | Some("completed") => None,
            Some("incomplete") if filtered => Some(FinishReason::ContentFilter),
            Some("incomplete") => Some(FinishReason::Length),
            Some(_) => return Err(Failure::ended_early()),
        };
        let usage = self.usage.map(Into::into).unwrap_or_default();
        let mut turn = Turn { items: Vec::new(), usage, cut, id: self.id, model: self.model };
        let mut reasoned = false;
        for raw in self.output.ok_or_else(|| Failure::malformed("it has no `output`"))? {
            let item: OutputItem = raw.read()?;
            // The request says when an item's id has to go back.
            let id = item.id.filter(|_| reasoned);
            let labels = (id.is_some() || item.phase.is_some())
                .then(|| object! { "type": &*item.r#type, "id": id, "phase": item.phase }.to_json())
                .transpose()?;
            match item.r#type.as_str() {
                "reasoning" => {
                    reasoned = true;
                    turn.items.push(Item::Opaque(raw));
                }
                "message" => {
                    turn.items.extend(labels.map(Item::Opaque));
                    for part in
                        item.content.as_ref().and_then(Value::as_array).into_iter().flatten()
                    {
                        if part["type"] == "refusal" {
                            turn.cut = Some(FinishReason::ContentFilter);
                        }
                        turn.push_text(
                            part["text"].as_str().or(part["refusal"].as_str()).unwrap_or_default(),
                        );
                    }
                }
                "function_call" => turn.items.push(Item::Call(WireCall {
                    id: item.call_id,
                    name: item.name.unwrap_or_default(),
                    arguments: Arguments::read(item.arguments.as_ref())?,
                    signature: labels,
                })),
                _ => {}
            }
        }
        Ok(turn)
    }
}

#[derive(Deserialize)]
struct Event {
    #[serde(default)]
    r#type: String,
    delta: Option<Value>,
    item: Option<Json>,
    response: Option<Response>,
    error: Option<Json>,
}

/// Deltas are only shown. The turn is made of finished items, so no call is put together here.
#[derive(Default)]
pub(super) struct Events {
    items: Vec<Json>,
    last: Option<Response>,
}

impl Assembler for Events {
    fn push(&mut self, data: &str, _: &Prompt<'_>) -> Result<Flow, Failure> {
        if data == "[DONE]" {
            return Ok(Flow::Done);
        }
        let event: Event = serde_json::from_str(data)?;
        no_error(event.error.as_ref())?;
        match (event.r#type.as_str(), event.delta) {
            (
                "response.output_text.delta" | "response.refusal.delta",
                Some(Value::String(text)),
            ) => {
                return Ok(Flow::More(text));
            }
            ("response.output_item.done", _) => self.items.extend(event.item),
            (kind @ ("response.completed" | "response.incomplete" | "response.failed"), _) => {
                let status = kind.strip_prefix("response.").map(str::to_owned);
                self.last = event
                    .response
                    .map(|last| Response { status: last.status.clone().or(status), ..last });
                return Ok(Flow::Done);
            }
            ("error", _) => return Err(Failure::reported(&data.parse()?)),
            _ => {}
        }
        Ok(Flow::More(String::new()))
    }

    fn finish(self: Box<Self>, _: &Prompt<'_>) -> Result<Turn, Failure> {
        let mut last = self.last.ok_or_else(Failure::ended_early)?;
        // Servers differ in which of the two lists they fill.
        if last.output.as_ref().is_none_or(|output| output.len() <= self.items.len()) {
            last.output = Some(self.items);
        }
        last.into_turn()
    }
}
