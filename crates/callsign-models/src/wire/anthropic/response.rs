use std::collections::BTreeMap;

use callsign::Json;
use callsign::model::{FinishReason, Usage};
use serde::Deserialize;

use crate::failure::Failure;
use crate::wire::node::Node;
use crate::wire::turn::{Arguments, Item, WireCall};
use crate::wire::{Assembler, Flow, Prompt, Turn, no_error};

#[derive(Default, Deserialize)]
struct Message {
    id: Option<String>,
    model: Option<String>,
    content: Option<Vec<Json>>,
    stop_reason: Option<String>,
    usage: Option<Tokens>,
    error: Option<Json>,
}

/// `input_tokens` leaves out what was read from the cache or written to it.
#[derive(Default, Clone, Copy, Deserialize)]
struct Tokens {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

impl Tokens {
    /// A stream's counts are totals so far, and each event gives only some.
    fn or(self, earlier: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.or(earlier.input_tokens),
            output_tokens: self.output_tokens.or(earlier.output_tokens),
            cache_read_input_tokens: self
                .cache_read_input_tokens
                .or(earlier.cache_read_input_tokens),
            cache_creation_input_tokens: self
                .cache_creation_input_tokens
                .or(earlier.cache_creation_input_tokens),
        }
    }

    fn usage(self) -> Usage {
        let (read, written) = (
            self.cache_read_input_tokens.unwrap_or(0),
            self.cache_creation_input_tokens.unwrap_or(0),
        );
        let input = self.input_tokens.unwrap_or(0).saturating_add(read).saturating_add(written);
        Usage::new(input, self.output_tokens.unwrap_or(0)).with_cache(read, written)
    }
}

/// The fields of a content block, and of the deltas that add to one.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    r#type: String,
    text: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    id: Option<String>,
    name: Option<String>,
    input: Option<Json>,
    partial_json: Option<String>,
    stop_reason: Option<String>,
}

struct Block {
    start: Json,
    fields: Fields,
    grown: bool,
}

impl Block {
    fn new(start: Json) -> Result<Self, Failure> {
        Ok(Self { fields: start.read()?, start, grown: false })
    }

    fn grow(&mut self, delta: Fields) {
        let Fields { text, thinking, signature, partial_json, .. } = &mut self.fields;
        for (whole, more) in [
            (text, delta.text),
            (thinking, delta.thinking),
            (signature, delta.signature),
            (partial_json, delta.partial_json),
        ] {
            if let Some(more) = more {
                whole.get_or_insert_default().push_str(&more);
            }
        }
        self.grown = true;
    }

    fn add_to(self, turn: &mut Turn) -> Result<(), Failure> {
        let Self { start, fields, grown } = self;
        match fields.r#type.as_str() {
            "text" => turn.push_text(&fields.text.unwrap_or_default()),
            "tool_use" => {
                let arguments = match fields.partial_json.filter(|text| !text.is_empty()) {
                    Some(text) => Arguments { text, parsed: false },
                    None => Arguments::read(fields.input.as_ref())?,
                };
                let name = fields.name.unwrap_or_default();
                turn.items.push(Item::Call(WireCall {
                    id: fields.id,
                    name,
                    arguments,
                    signature: None,
                }));
            }
            _ if !grown => turn.items.push(Item::Opaque(start)),
            _ => {
                let mut block: Node<'_> = start.read()?;
                block.set("thinking", fields.thinking);
                block.set("signature", fields.signature);
                if let Some(input) = fields.partial_json.and_then(|text| text.parse::<Json>().ok())
                {
                    block.set("input", &input);
                }
                turn.items.push(Item::Opaque(block.to_json()?));
            }
        }
        Ok(())
    }
}

pub(super) fn read(body: &str) -> Result<Turn, Failure> {
    let mut message: Message = serde_json::from_str(body)?;
    no_error(message.error.as_ref())?;
    let content =
        message.content.take().ok_or_else(|| Failure::malformed("it has no `content`"))?;
    message.into_turn(content.into_iter().map(Block::new))
}

impl Message {
    fn into_turn(
        self,
        mut blocks: impl Iterator<Item = Result<Block, Failure>>,
    ) -> Result<Turn, Failure> {
        let cut = match self.stop_reason.as_deref() {
            Some("max_tokens" | "model_context_window_exceeded" | "pause_turn") => {
                Some(FinishReason::Length)
            }
            Some("refusal") => Some(FinishReason::ContentFilter),
            Some("schema_enforcement_failed") => {
                return Err(Failure::malformed("it could not be made to fit its schema"));
            }
            _ => None,
        };
        let usage = self.usage.unwrap_or_default().usage();
        let mut turn = Turn { items: Vec::new(), usage, cut, id: self.id, model: self.model };
        blocks.try_for_each(|block| block?.add_to(&mut turn))?;
        Ok(turn)
    }
}

#[derive(Deserialize)]
struct Event {
    #[serde(default)]
    r#type: String,
    #[serde(default)]
    index: u64,
    message: Option<Message>,
    content_block: Option<Json>,
    delta: Option<Fields>,
    usage: Option<Tokens>,
    error: Option<Json>,
}

#[derive(Default)]
pub(super) struct Draft {
    message: Message,
    blocks: Vec<Block>,
    /// The block that each index last started.
    places: BTreeMap<u64, usize>,
    stopped: bool,
}

impl Assembler for Draft {
    fn push(&mut self, data: &str, _: &Prompt<'_>) -> Result<Flow, Failure> {
        let event: Event = serde_json::from_str(data)?;
        no_error(event.error.as_ref())?;
        let (delta, mut text) = (event.delta.unwrap_or_default(), None);
        match event.r#type.as_str() {
            "message_start" => self.message = event.message.unwrap_or_default(),
            "content_block_start" => {
                let block = Block::new(
                    event.content_block.ok_or_else(|| Failure::malformed("a block is missing"))?,
                )?;
                text.clone_from(&block.fields.text);
                self.places.insert(event.index, self.blocks.len());
                self.blocks.push(block);
            }
            "content_block_delta" => {
                let place = self
                    .places
                    .get(&event.index)
                    .ok_or_else(|| Failure::malformed("a delta has no block"))?;
                text.clone_from(&delta.text);
                self.blocks[*place].grow(delta);
            }
            "message_delta" => {
                let message = &mut self.message;
                message.stop_reason = delta.stop_reason.or(message.stop_reason.take());
                message.usage =
                    Some(event.usage.unwrap_or_default().or(message.usage.unwrap_or_default()));
            }
            "message_stop" => {
                self.stopped = true;
                return Ok(Flow::Done);
            }
            _ => {}
        }
        Ok(Flow::More(text.unwrap_or_default()))
    }

    fn finish(self: Box<Self>, _: &Prompt<'_>) -> Result<Turn, Failure> {
        if !self.stopped {
            return Err(Failure::ended_early());
        }
        self.message.into_turn(self.blocks.into_iter().map(Ok))
    }
}
