//! How passages are laid out in Tantivy.
//!
//! Each passage is one Tantivy document. A document's first passage also holds where it came from
//! and a digest, so the record of what is indexed is committed with the index itself.

use sha2::{Digest, Sha256};
use tantivy::TantivyDocument;
use tantivy::schema::{
    Field, INDEXED, IndexRecordOption, STORED, Schema, TextFieldIndexing, TextOptions, Value,
};

pub(super) const ANALYZER: &str = "callsign";

#[derive(Debug, Clone, Copy)]
pub(super) struct Fields {
    /// The digest of tenant and id, by which a document is deleted.
    pub(super) key: Field,
    /// The digest of the tenant. Digests are used because a term's length is limited.
    pub(super) audience: Field,
    /// The terms of title and passage.
    pub(super) terms: Field,
    pub(super) id: Field,
    pub(super) tenant: Field,
    pub(super) title: Field,
    pub(super) text: Field,
    /// An `Origin`, as JSON.
    pub(super) origin: Field,
    /// The digest of all that the passages are made from.
    pub(super) version: Field,
}

pub(super) fn build() -> (Schema, Fields) {
    let mut schema = Schema::builder();
    let terms = TextFieldIndexing::default()
        .set_tokenizer(ANALYZER)
        .set_index_option(IndexRecordOption::WithFreqs);
    let fields = Fields {
        key: schema.add_bytes_field("key", INDEXED),
        audience: schema.add_bytes_field("audience", INDEXED),
        terms: schema.add_text_field("terms", TextOptions::default().set_indexing_options(terms)),
        id: schema.add_text_field("id", STORED),
        tenant: schema.add_text_field("tenant", STORED),
        title: schema.add_text_field("title", STORED),
        text: schema.add_text_field("text", STORED),
        origin: schema.add_text_field("origin", STORED),
        version: schema.add_bytes_field("version", STORED),
    };
    (schema.build(), fields)
}

pub(super) type Hash = [u8; 32];

/// A digest that differs for any two lists of parts.
pub(super) fn hash<'a>(parts: impl IntoIterator<Item = &'a str>) -> Hash {
    let add = |digest: Sha256, part: &str| {
        digest.chain_update((part.len() as u64).to_le_bytes()).chain_update(part)
    };
    parts.into_iter().fold(Sha256::new(), add).finalize().into()
}

pub(super) fn key(tenant: Option<&str>, id: &str) -> Hash {
    hash([id].into_iter().chain(tenant))
}

pub(super) fn text(passage: &TantivyDocument, field: Field) -> Option<&str> {
    passage.get_first(field)?.as_str()
}
