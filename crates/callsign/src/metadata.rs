//! Named JSON values.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Json;

type Entries = BTreeMap<String, Json>;

/// A JSON object that is for the application, and never for a model. It is cheap to clone.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Metadata(
    /// Never an empty map.
    Option<Arc<Entries>>,
);

impl Metadata {
    /// No entries.
    pub const fn new() -> Self {
        Self(None)
    }

    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.0.as_ref()?.get(key)
    }

    /// Sets a key.
    pub fn insert(&mut self, key: impl Into<String>, value: impl Into<Json>) {
        Arc::make_mut(self.0.get_or_insert_default()).insert(key.into(), value.into());
    }

    /// Removes a key and gives its value.
    pub fn remove(&mut self, key: &str) -> Option<Json> {
        let value = Arc::make_mut(self.0.as_mut()?).remove(key);
        self.0.take_if(|entries| entries.is_empty());
        value
    }

    /// The entries, by key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.entries().iter().map(|(key, value)| (key.as_str(), value))
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Sets every entry of `newer`.
    pub(crate) fn overlay(&mut self, newer: &Self) {
        if self.is_empty() {
            self.clone_from(newer);
        } else {
            newer.iter().for_each(|(key, value)| self.insert(key, value.clone()));
        }
    }

    fn entries(&self) -> &Entries {
        const NONE: &Entries = &Entries::new();
        self.0.as_deref().unwrap_or(NONE)
    }
}

impl fmt::Debug for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Metadata").field(self.entries()).finish()
    }
}

impl Serialize for Metadata {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.entries().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Metadata {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = Entries::deserialize(deserializer)?;
        Ok(Self((!entries.is_empty()).then(|| Arc::new(entries))))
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
        self.0.map(Arc::unwrap_or_clone).unwrap_or_default().into_iter()
    }
}

impl From<Metadata> for Json {
    fn from(metadata: Metadata) -> Self {
        let entries = metadata.entries().iter();
        crate::json::json_object(entries.map(|(key, value)| (key.as_str(), value)))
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
            self.$($field).+.overlay(&metadata);
            self
        }
    };
}

pub(crate) use metadata_setters;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_are_independent_and_all_empty_ones_are_equal() {
        let original: Metadata = [("a", 1)].into_iter().collect();
        let mut emptied = original.clone();
        assert_eq!(emptied.remove("a"), Some(1.into()));
        assert_eq!(original.get("a"), Some(&1.into()));
        for empty in [emptied, serde_json::from_str("{}").unwrap()] {
            assert!(empty.is_empty() && empty == Metadata::new());
            assert_eq!(serde_json::to_string(&empty).unwrap(), "{}");
        }
    }
}
