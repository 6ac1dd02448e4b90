//! Gemini's `generateContent`.

mod request;
mod response;

use super::schema::Dialect;
use super::{Assembler, Format, Limits, Node, Prompt, Rule, Turn};
use crate::failure::Failure;

const LIMITS: Limits = Limits {
    names: Rule { max_len: 128, punctuation: "_-.:", letter_first: true },
    ids: Rule::plain(64),
    schemas: Dialect::Gemini,
    images: &["image/png", "image/jpeg", "image/webp"],
};

pub(crate) struct Gemini;

impl Format for Gemini {
    fn limits(&self) -> &'static Limits {
        &LIMITS
    }

    fn write<'a>(&self, prompt: &'a Prompt<'a>) -> Node<'a> {
        request::write(prompt)
    }

    /// A whole answer is a stream of one event.
    fn read(&self, body: &str, prompt: &Prompt<'_>) -> Result<Turn, Failure> {
        let mut assembler = self.assembler();
        assembler.push(body, prompt)?;
        assembler.finish(prompt)
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<response::Draft>::default()
    }
}
