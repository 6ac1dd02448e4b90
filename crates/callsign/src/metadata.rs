//! Named JSON values.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Json;

/// A JSON object that is for the application, and never for a model.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Metadata(BTreeMap<String, Json>);

impl Metadata {
    /// No entries.
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.0.get(key)
    }

    /// Sets a key.
    pub fn insert(&mut self, key: impl Into<String>, value: impl Into<Json>) {
        self.0.insert(key.into(), value.into());
    }

    /// Removes a key and gives its value.
    pub fn remove(&mut self, key: &str) -> Option<Json> {
        self.0.remove(key)
    }

    /// The entries, by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<K: Into<String>, V: Into<Json>> Extend<(K, V)> for Metadata {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        entries.into_iter().for_each(|(key, value)| self.insert(key, value));
    }
}

impl<K: Into<String>, V: Into<Json>> FromIterator<(K, V)> for Metadata {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut metadata = Self::new();
        metadata.extend(entries);
        metadata
    }
}

impl IntoIterator for Metadata {
    type Item = (String, Json);
    type IntoIter = std::collections::btree_map::IntoIter<String, Json>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl From<Metadata> for Json {
    fn from(metadata: Metadata) -> Self {
        crate::json::json_object(metadata.0.iter().map(|(key, value)| (key.as_str(), value)))
    }
}

/// Gives a type with a `metadata` field its two setters.
macro_rules! metadata_setters {
    ($($field:tt).+) => {
        /// Adds one entry of metadata, which no model sees.
        pub fn with_metadata(mut self, key: impl Into<String>, value: impl Into<$crate::Json>) -> Self {
            self.$($field).+.insert(key, value);
            self
        }

        /// Adds every entry of `metadata`.
        pub fn with_all_metadata(mut self, metadata: $crate::Metadata) -> Self {
            self.$($field).+.extend(metadata);
            self
        }
    };
}

pub(crate) use metadata_setters;
