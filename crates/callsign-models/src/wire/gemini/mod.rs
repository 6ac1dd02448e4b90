//! Gemini's `generateContent`.

mod request;
mod response;

use super::schema::Dialect;
use super::{Format, Limits, Rule};

pub(crate) static GEMINI: Format = Format {
    limits: Limits {
        names: Rule { max_len: 128, punctuation: "_-.:", letter_first: true },
        ids: Rule::plain(64),
        schemas: Dialect::Gemini,
        images: &["image/png", "image/jpeg", "image/webp"],
    },
    write: request::write,
    read: response::read,
    assembler: || Box::<response::Draft>::default(),
};
