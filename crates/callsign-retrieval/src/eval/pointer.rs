//! Finds document ids in a call's metadata.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use callsign::{Json, Metadata};

use crate::input::canonical_id;

/// Where a tool's metadata has its document ids: a JSON pointer (RFC 6901), in which `*` stands
/// for each item of an array.
///
/// The default is `/document_ids`. For `{"hits": [{"id": 7}, {"id": 9}]}` it is `/hits/*/id`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct IdPointer(String);

/// The text is not a JSON pointer.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0:?} is not a JSON pointer such as /document_ids; in a key, write ~1 for / and ~0 for ~")]
pub struct ParsePointerError(String);

impl Default for IdPointer {
    fn default() -> Self {
        Self("/document_ids".to_owned())
    }
}

impl FromStr for IdPointer {
    type Err = ParsePointerError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let valid = text.starts_with('/')
            && text.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']));
        if valid { Ok(Self(text.to_owned())) } else { Err(ParsePointerError(text.to_owned())) }
    }
}

impl fmt::Display for IdPointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl IdPointer {
    /// The ids in order, or `None` if the metadata has nothing here. A number keeps every digit.
    pub(crate) fn ids(&self, metadata: &Metadata) -> Result<Option<Vec<String>>, String> {
        let mut steps =
            self.0.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~"));
        let Some(root) = steps.next().and_then(|key| metadata.get(&key)) else { return Ok(None) };
        let mut values = vec![root.clone()];
        for step in steps {
            let Some(children) =
                values.iter().map(|value| children(value, &step)).collect::<Option<Vec<_>>>()
            else {
                return Ok(None);
            };
            values = children.concat();
        }
        let items = values
            .into_iter()
            .flat_map(|value| value.read().unwrap_or_else(|_| vec![value.clone()]));
        let id = |item: Json| match item.as_str().as_bytes() {
            [b'"' | b'-' | b'0'..=b'9', ..] => Ok(canonical_id(&item.to_text())),
            [b'{', ..] => {
                Err(format!("{self} holds objects; point at their ids, as in {self}/*/id"))
            }
            _ => Err(format!("{self} holds something that is neither a string nor a number")),
        };
        items.map(id).collect::<Result<_, _>>().map(Some)
    }
}

fn children(value: &Json, step: &str) -> Option<Vec<Json>> {
    match value.read::<Vec<Json>>() {
        Ok(items) if step == "*" => Some(items),
        Ok(items) => items.into_iter().nth(step.parse().ok()?).map(|item| vec![item]),
        Err(_) => value.read::<BTreeMap<String, Json>>().ok()?.remove(step).map(|item| vec![item]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(pointer: &str, metadata: &str) -> Result<Option<Vec<String>>, String> {
        pointer.parse::<IdPointer>().unwrap().ids(&serde_json::from_str(metadata).unwrap())
    }

    #[test]
    fn finds_lists_single_ids_and_fields_of_items() {
        for (pointer, metadata, expected) in [
            (
                "/ids",
                r#"{"ids":["a",123456789012345678901234567890]}"#,
                &["a", "123456789012345678901234567890"][..],
            ),
            (
                "/acme~1search/hits/*/id",
                r#"{"acme/search":{"hits":[{"id":7},{"id":"b"}]}}"#,
                &["7", "b"],
            ),
            ("/a~01/1", r#"{"a~1":["x","y"]}"#, &["y"]),
            ("/hits/*/id", r#"{"hits":[]}"#, &[]),
        ] {
            assert_eq!(ids(pointer, metadata).unwrap().unwrap(), expected, "{pointer}");
        }
    }

    #[test]
    fn tells_nothing_there_from_the_wrong_thing_there() {
        assert_eq!(ids("/ids", r#"{"other":[1]}"#), Ok(None));
        assert_eq!(ids("/hits/*/id", r#"{"hits":[{"key":1}]}"#), Ok(None));
        assert!(ids("/hits", r#"{"hits":[{"id":1}]}"#).unwrap_err().contains("/hits/*/id"));
        assert!(ids("/ids", r#"{"ids":[null]}"#).is_err());
        assert!(["ids", "", "/a~b", "/a~"].iter().all(|text| text.parse::<IdPointer>().is_err()));
    }
}
