//! Anthropic Messages.

mod request;
mod response;

use super::schema::Dialect;
use super::{Assembler, Format, Limits, Node, Prompt, Rule, Turn, USUAL_IMAGES};
use crate::failure::Failure;

const LIMITS: Limits = Limits {
    names: Rule::plain(64),
    ids: Rule::plain(64),
    schemas: Dialect::Anthropic,
    images: USUAL_IMAGES,
};

pub(crate) struct Anthropic;

impl Format for Anthropic {
    fn limits(&self) -> &'static Limits {
        &LIMITS
    }

    fn write<'a>(&self, prompt: &'a Prompt<'a>) -> Node<'a> {
        request::write(prompt)
    }

    fn read(&self, body: &str, _: &Prompt<'_>) -> Result<Turn, Failure> {
        response::read(body)
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<response::Draft>::default()
    }
}
