use std::collections::BTreeMap;

use callsign::{Image, Json};

use crate::endpoint::Operator;
use crate::wire::Prompt;
use crate::wire::history::{self, Answer, Piece, Said, Step};
use crate::wire::node::{Node, object};

pub(super) fn write<'a>(prompt: &'a Prompt<'a>) -> Node<'a> {
    let system =
        prompt.instructions.as_deref().map(|text| object! { "role": "system", "content": text });
    let mut messages = Vec::from_iter(system);
    for step in &prompt.steps {
        match step {
            Step::User(content) => messages.push(user(content)),
            Step::Assistant(said) => messages.extend(assistant(said, prompt)),
            Step::Results(answers) => messages.extend(results(answers)),
        }
    }
    let tools = prompt
        .tools("parameters")
        .map(|function| object! { "type": "function", "function": function });
    let mut body = object! {
        "model": &*prompt.config.model,
        "messages": messages,
        "tools": Node::some(tools),
        "temperature": prompt.config.temperature,
        "response_format": prompt.output_schema.clone().map(|schema| object! {
            "type": "json_schema",
            "json_schema": object! { "name": "answer", "schema": schema },
        }),
        "stream": prompt.stream.then_some(true),
        "stream_options": prompt.stream.then(|| object! { "include_usage": true }),
    };
    // OpenAI's reasoning models refuse the old name, and many other servers ignore the new one.
    let limit = if prompt.endpoint.operator == Operator::Other {
        "max_tokens"
    } else {
        "max_completion_tokens"
    };
    body.set(limit, prompt.config.max_tokens);
    body
}

fn text<'a>(text: impl Into<Node<'a>>) -> Node<'a> {
    object! { "type": "text", "text": text }
}

fn image<'a>(image: &Image) -> Node<'a> {
    object! { "type": "image_url", "image_url": object! { "url": history::data_url(image) } }
}

fn user<'a>(content: &'a [Piece<'a>]) -> Node<'a> {
    if !history::has_image(content) {
        return object! { "role": "user", "content": history::text_of(content) };
    }
    let parts = content.iter().map(|piece| match piece {
        Piece::Text(words) => text(&**words),
        Piece::Image(picture) => image(picture),
    });
    object! { "role": "user", "content": Node::some(parts) }
}

fn assistant<'a>(said: &'a [Said<'a>], prompt: &'a Prompt<'a>) -> Option<Node<'a>> {
    let (mut message, mut words, mut calls) =
        (object! { "role": "assistant" }, String::new(), Vec::new());
    for part in said {
        match part {
            Said::Text(text) => words.push_str(text),
            Said::Opaque(fields) => restore(&mut message, fields),
            Said::Call(call) => {
                let arguments = call.original.replayed_arguments().as_str();
                let function = object! { "name": prompt.name_of(call), "arguments": arguments };
                let mut node =
                    object! { "id": &*call.id, "type": "function", "function": function };
                call.signature.into_iter().for_each(|fields| restore(&mut node, fields));
                calls.push(node);
            }
        }
    }
    if words.is_empty() && calls.is_empty() {
        return None;
    }
    message.set("content", if words.is_empty() { Node::Scalar(().into()) } else { words.into() });
    message.set("tool_calls", Node::some(calls));
    Some(message)
}

/// Puts back the fields that the server sent beside the standard ones.
fn restore(node: &mut Node<'_>, fields: &Json) {
    for (key, value) in fields.read::<BTreeMap<String, Json>>().unwrap_or_default() {
        node.set(key, &value);
    }
}

/// A tool's message holds only text, so images follow in one from the user.
fn results<'a>(answers: &'a [Answer<'a>]) -> Vec<Node<'a>> {
    let (mut messages, mut images) = (Vec::new(), Vec::new());
    for answer in answers {
        let mut content = answer.flagged_text();
        if history::has_image(&answer.content) {
            content += if content.is_empty() {
                "The result is in the next message."
            } else {
                "\nImages follow."
            };
            images.push(text(format!("Images in the result of the tool call {}:", answer.call.id)));
            images.extend(answer.images().map(image));
        }
        messages
            .push(object! { "role": "tool", "tool_call_id": &*answer.call.id, "content": content });
    }
    messages.extend((!images.is_empty()).then(|| object! { "role": "user", "content": images }));
    messages
}
