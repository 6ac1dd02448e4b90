use crate::wire::Prompt;
use crate::wire::history::{self, Answer, Piece, Said, Step};
use crate::wire::node::{Node, object};

/// The API needs a limit, and every current model allows this one.
const MAX_TOKENS: u32 = 8192;

pub(super) fn write<'a>(prompt: &'a Prompt<'a>) -> Node<'a> {
    let mut messages = history::alternating(prompt.steps.iter().map(|step| match step {
        Step::User(content) => ("user", blocks(content)),
        Step::Assistant(said) => ("assistant", assistant(said, prompt)),
        Step::Results(answers) => ("user", answers.iter().map(result).collect()),
    }));
    let mut system = Vec::from_iter(prompt.instructions.as_deref().and_then(text));
    let mut tools = Vec::from_iter(prompt.tools("input_schema"));
    if prompt.config.prompt_cache.unwrap_or(true) {
        // One mark ends what all of an agent's runs share. Two more end what this turn and the
        // one before sent, since the cache is searched only a little way back from a mark.
        let from_user = messages.iter_mut().rev().filter(|(role, _)| *role == "user").take(2);
        let ends = from_user.filter_map(|(_, blocks)| blocks.last_mut());
        for block in ends.chain(system.last_mut().or(tools.last_mut())) {
            block.set("cache_control", object! { "type": "ephemeral" });
        }
    }
    let messages =
        messages.into_iter().map(|(role, blocks)| object! { "role": role, "content": blocks });
    object! {
        "model": &*prompt.config.model,
        "max_tokens": prompt.config.max_tokens.unwrap_or(MAX_TOKENS),
        "system": Node::some(system),
        "messages": Vec::from_iter(messages),
        "tools": Node::some(tools),
        "temperature": prompt.config.temperature,
        "output_config": prompt.output_schema.clone().map(|schema| object! {
            "format": object! { "type": "json_schema", "schema": schema },
        }),
        "stream": prompt.stream.then_some(true),
    }
}

/// A block that is only white space is refused.
fn text(text: &str) -> Option<Node<'_>> {
    (!text.trim().is_empty()).then(|| object! { "type": "text", "text": text })
}

fn blocks<'a>(pieces: &'a [Piece<'a>]) -> Vec<Node<'a>> {
    let block = |piece: &'a Piece<'a>| match piece {
        Piece::Text(words) => text(words),
        Piece::Image(image) => Some(object! {
            "type": "image",
            "source": object! { "type": "base64", "media_type": image.media_type(), "data": image.base64() },
        }),
    };
    pieces.iter().filter_map(block).collect()
}

fn assistant<'a>(said: &'a [Said<'a>], prompt: &'a Prompt<'a>) -> Vec<Node<'a>> {
    let block = |part: &'a Said<'a>| match part {
        Said::Text(words) => text(words),
        Said::Opaque(block) => Some((*block).into()),
        Said::Call(call) => Some(object! {
            "type": "tool_use",
            "id": &*call.id,
            "name": prompt.name_of(call),
            "input": call.original.replayed_arguments(),
        }),
    };
    let mut blocks: Vec<_> = said.iter().filter_map(block).collect();
    // A message may not end in thinking, as one does that was cut off there.
    while blocks.pop_if(|block| matches!(block, Node::Raw(_))).is_some() {}
    blocks
}

fn result<'a>(answer: &'a Answer<'a>) -> Node<'a> {
    let mut content = blocks(&answer.content);
    if answer.is_error && content.is_empty() {
        content.extend(text("The call failed."));
    }
    object! {
        "type": "tool_result",
        "tool_use_id": &*answer.call.id,
        "content": Node::some(content),
        "is_error": answer.is_error.then_some(true),
    }
}
