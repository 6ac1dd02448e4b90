//! OpenAI Chat Completions, as OpenAI and the servers that copy it speak it.

mod fragments;
mod request;
mod response;

use super::schema::Dialect;
use super::{Assembler, Format, Limits, Node, Prompt, Rule, Turn, USUAL_IMAGES};
use crate::failure::Failure;

pub(crate) struct Chat;

impl Format for Chat {
    fn limits(&self) -> &'static Limits {
        const {
            &Limits {
                names: Rule::plain(64),
                ids: Rule::plain(40),
                schemas: Dialect::OpenAi,
                images: USUAL_IMAGES,
            }
        }
    }

    fn write<'a>(&self, prompt: &'a Prompt<'a>) -> Node<'a> {
        request::write(prompt)
    }

    fn read(&self, body: &str, prompt: &Prompt<'_>) -> Result<Turn, Failure> {
        response::read(body, prompt)
    }

    fn assembler(&self) -> Box<dyn Assembler> {
        Box::<response::Draft>::default()
    }
}
