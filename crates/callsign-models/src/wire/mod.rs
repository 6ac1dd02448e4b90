//! The wire formats, and what they share. Nothing here does I/O.

mod anthropic;
mod chat;
mod gemini;
mod history;
mod names;
mod node;
mod prompt;
mod responses;
mod schema;
mod turn;

pub(crate) use self::anthropic::ANTHROPIC;
pub(crate) use self::chat::CHAT;
pub(crate) use self::gemini::GEMINI;
use self::names::Rule;
use self::node::Node;
pub(crate) use self::prompt::Prompt;
pub(crate) use self::responses::RESPONSES;
pub(crate) use self::turn::Turn;
use crate::failure::Failure;

/// What a provider takes, where they differ.
pub(crate) struct Limits {
    names: Rule,
    ids: Rule,
    schemas: schema::Dialect,
    images: &'static [&'static str],
}

const USUAL_IMAGES: &[&str] = &["image/png", "image/jpeg", "image/gif", "image/webp"];

pub(crate) struct Format {
    limits: Limits,
    /// Makes the body of a request.
    pub(crate) write: for<'a> fn(&'a Prompt<'a>) -> Node<'a>,
    /// Reads an answer that is not streamed.
    pub(crate) read: fn(&str, &Prompt<'_>) -> Result<Turn, Failure>,
    pub(crate) assembler: fn() -> Box<dyn Assembler>,
}

/// Puts a turn together from the events of a stream.
pub(crate) trait Assembler: Send {
    /// Takes the data of one event.
    fn push(&mut self, data: &str, prompt: &Prompt<'_>) -> Result<Flow, Failure>;

    /// The turn, if the stream came to its proper end.
    fn finish(self: Box<Self>, prompt: &Prompt<'_>) -> Result<Turn, Failure>;
}

pub(crate) enum Flow {
    /// The stream goes on, and this text, if any, is new.
    More(String),
    Done,
}

/// Fails if an answer has an `error`.
fn no_error(error: Option<&callsign::Json>) -> Result<(), Failure> {
    error.map_or(Ok(()), |error| Err(Failure::reported(error)))
}
