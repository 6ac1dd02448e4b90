//! OpenAI Chat Completions, as OpenAI and the servers that copy it speak it.

mod fragments;
mod request;
mod response;

use super::schema::Dialect;
use super::{Format, Limits, Rule, USUAL_IMAGES};

pub(crate) static CHAT: Format = Format {
    limits: Limits {
        names: Rule::plain(64),
        ids: Rule::plain(40),
        schemas: Dialect::OpenAi,
        images: USUAL_IMAGES,
    },
    write: request::write,
    read: response::read,
    assembler: || Box::<response::Draft>::default(),
};
