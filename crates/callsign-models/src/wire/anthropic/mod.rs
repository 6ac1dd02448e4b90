//! Anthropic Messages.

mod request;
mod response;

use super::schema::Dialect;
use super::{Format, Limits, Rule, USUAL_IMAGES};

pub(crate) static ANTHROPIC: Format = Format {
    limits: Limits {
        names: Rule::plain(64),
        ids: Rule::plain(64),
        schemas: Dialect::Anthropic,
        images: USUAL_IMAGES,
    },
    write: request::write,
    read: |body, _| response::read(body),
    assembler: || Box::<response::Draft>::default(),
};
