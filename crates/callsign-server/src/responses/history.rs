//! Turns the items of a conversation that the client keeps into messages, which have no metadata.

use std::collections::HashMap;

use callsign::model::{Message, Part, ToolCall, ToolResult};

use super::input::Input;
use crate::error::ApiError;

/// The request's own instructions, and then those among its items.
pub(super) fn instructions(given: Option<&str>, items: &[Input]) -> Option<String> {
    let among = items.iter().filter_map(|item| match item {
        Input::Instructions(text) => Some(text.as_str()),
        _ => None,
    });
    Some(given.into_iter().chain(among).collect::<Vec<_>>().join("\n\n"))
        .filter(|all| !all.is_empty())
}

/// One turn of the model, gathered until each of its calls has a result.
#[derive(Default)]
struct Turn {
    parts: Vec<Part>,
    open: HashMap<String, ToolCall>,
    results: Vec<ToolResult>,
}

impl Turn {
    /// The runtime refuses a turn in which a call has no result, and names the call.
    fn close(&mut self, messages: &mut Vec<Message>) {
        let Self { parts, results, .. } = std::mem::take(self);
        messages.extend((!parts.is_empty()).then(|| Message::Assistant(parts.into())));
        messages.extend((!results.is_empty()).then(|| Message::Results(results.into())));
    }
}

pub(super) fn messages(items: Vec<Input>) -> Result<Vec<Message>, ApiError> {
    let (mut messages, mut turn) = (Vec::new(), Turn::default());
    for item in items {
        let is_model = matches!(item, Input::Assistant(_) | Input::Call { .. });
        if is_model && turn.open.is_empty() && !turn.results.is_empty() {
            turn.close(&mut messages);
        }
        match item {
            Input::User(content) => {
                turn.close(&mut messages);
                messages.push(Message::User(content.into()));
            }
            Input::Assistant(text) => {
                turn.parts.extend((!text.is_empty()).then_some(Part::Text(text)))
            }
            // A call is listed in each response that ends while it waits.
            Input::Call { id, .. } if turn.open.contains_key(&id) => {}
            Input::Call { id, name, arguments, result } => {
                let call = ToolCall::new(name, arguments).with_provider_call_id(&id);
                turn.parts.push(Part::Call(call.clone()));
                match result {
                    Some(Ok(text)) => turn.results.push(ToolResult::new(&call, [text.into()])),
                    Some(Err(text)) => turn.results.push(ToolResult::error(&call, text)),
                    None => _ = turn.open.insert(id, call),
                }
            }
            Input::Output { call_id, result } => {
                let stray = || {
                    ApiError::invalid(format!("no function call has the id {call_id:?}"))
                        .with_param("input")
                };
                let call = turn.open.remove(&call_id).ok_or_else(stray)?;
                turn.results.push(match result {
                    Ok(output) => ToolResult::new(&call, output.content().to_vec()),
                    Err(output) => ToolResult::error(&call, output.text()),
                });
            }
            Input::Instructions(_) | Input::Verdict { .. } | Input::Asked { .. } | Input::Echo => {}
        }
    }
    turn.close(&mut messages);
    Ok(messages)
}
