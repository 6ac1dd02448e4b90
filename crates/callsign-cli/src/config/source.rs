//! The config's text, and where in it each key is.

use std::fmt::{self, Display};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use crate::error::{Error, Result};

pub(super) struct Source {
    path: PathBuf,
    canonical_path: PathBuf,
    text: String,
}

/// A key of the file, or an item of an array.
struct Place {
    key: Vec<String>,
    /// As a person would write it: `rules[2].when`.
    label: String,
    spans: [Range<usize>; 2],
    holds: Holds,
}

#[derive(Clone, Copy)]
enum Holds {
    Text,
    Items,
    Other,
}

impl Source {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let unreadable =
            |error| Error::usage(format!("cannot read the config {}: {error}", path.display()));
        let bytes = std::fs::read(path).map_err(unreadable)?;
        // A pipe, as in `--config <(…)`, has no canonical path.
        let canonical_path =
            dunce::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(unreadable)?;
        let text = decode(&bytes).map_err(|line| {
            Error::usage(format!(
                "{}:{line}: this is not UTF-8 text: save the file as UTF-8",
                path.display()
            ))
        })?;
        Ok(Self { path: path.to_owned(), canonical_path, text })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn canonical_path(&self) -> &Path {
        &self.canonical_path
    }

    pub(super) fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let around = |place: &Place| place.spans.iter().any(|span| span.contains(&offset));
            let on_line = |place: &Place| self.line(place.spans[0].start) == self.line(offset);
            let places = self.places();
            let place = places
                .iter()
                .rev()
                .find(|place| around(place))
                .or_else(|| places.iter().find(|place| on_line(place)));
            self.error(
                offset,
                place.map(|place| &*place.label),
                format!("{}{}", error.message(), self.hint(offset)),
            )
        })
    }

    /// An error at a key, or at the nearest table around it that the file has.
    pub(super) fn fault(&self, key: &[&str], problem: impl Display) -> Error {
        let places = self.places();
        let leads_there =
            |place: &&Place| key.get(..place.key.len()).is_some_and(|start| place.key == start);
        let Some(place) = places.iter().filter(leads_there).max_by_key(|place| place.key.len())
        else {
            return Error::usage(format!("{}: {}: {problem}", self.path.display(), key.join(".")));
        };
        let label = [&[&*place.label], &key[place.key.len()..]].concat().join(".");
        self.error(place.spans[0].start, Some(&label), problem)
    }

    /// A table that takes any key would swallow these two, and every call be allowed or shown whole.
    pub(super) fn refuse_swallowed_keys(&self) -> Result<()> {
        let swallowed =
            self.places().into_iter().find(|place| match (&place.key[..], place.holds) {
                ([_, .., name], Holds::Text) => name == "default_action",
                ([_, .., name], Holds::Items) => name == "mask",
                _ => false,
            });
        swallowed.map_or(Ok(()), |place| {
            Err(self.error(place.spans[0].start, Some(&place.label), "goes above the first table"))
        })
    }

    pub(super) fn line_of(&self, key: &[&str]) -> Option<usize> {
        self.places()
            .iter()
            .find(|place| place.key == key)
            .map(|place| self.line(place.spans[0].start))
    }

    fn error(&self, offset: usize, label: Option<&str>, problem: impl Display) -> Error {
        let label = label.map(|label| format!("{label}: ")).unwrap_or_default();
        Error::usage(format!("{}:{}: {label}{problem}", self.path.display(), self.line(offset)))
    }

    fn line(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
    }

    /// Names the usual causes that are hard to see.
    fn hint(&self, offset: usize) -> &'static str {
        let line = self.text.lines().nth(self.line(offset) - 1).unwrap_or_default();
        if DeTable::parse(&self.text).is_ok() {
            let is_top_level = ["default_action", "mask"].iter().any(|key| line.starts_with(key));
            let is_in_table = self
                .text
                .get(..offset)
                .is_some_and(|above| above.lines().any(|line| line.starts_with('[')));
            if is_top_level && is_in_table { " (that key goes above the first table)" } else { "" }
        } else if line.starts_with("```") {
            " (remove the Markdown fence)"
        } else if line.contains(['“', '”', '‘', '’']) {
            " (the line has curly quotes: use straight ones)"
        } else if line.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
            " (the line has a no-break or zero-width space: type it again)"
        } else if line.contains(":\\") {
            " (put a Windows path in 'single quotes')"
        } else {
            ""
        }
    }

    /// Every place, each before those inside it.
    fn places(&self) -> Vec<Place> {
        let root = Place {
            key: Vec::new(),
            label: String::new(),
            spans: [0..0, 0..0],
            holds: Holds::Other,
        };
        let mut places = Vec::new();
        root.explore(
            &DeValue::Table(DeTable::parse_recoverable(&self.text).0.into_inner()),
            &mut places,
        );
        places
    }
}

impl Place {
    fn explore(&self, value: &DeValue<'_>, places: &mut Vec<Self>) {
        let fields = value.as_table().into_iter().flatten().map(|(name, value)| {
            let label =
                format!("{}.{}", self.label, name.get_ref()).trim_start_matches('.').to_owned();
            (name.get_ref().to_string(), label, name.span(), value)
        });
        let items = value.as_array().into_iter().flat_map(|items| items.iter().enumerate()).map(
            |(index, value)| {
                (index.to_string(), format!("{}[{}]", self.label, index + 1), value.span(), value)
            },
        );
        for (name, label, span, value) in fields.chain(items) {
            let holds = match value.get_ref() {
                DeValue::String(_) => Holds::Text,
                DeValue::Array(items) if !items.is_empty() => Holds::Items,
                _ => Holds::Other,
            };
            let key = [&self.key[..], &[name]].concat();
            let place = Self { key, label, spans: [span, value.span()], holds };
            let index = places.len();
            place.explore(value.get_ref(), places);
            places.insert(index, place);
        }
    }
}

/// The text, however an editor or a shell saved it. The error is the first bad line.
fn decode(bytes: &[u8]) -> Result<String, usize> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
            .map_err(|_| 1_usize)
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [_, 0, ..] => utf16(bytes, u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, ..] => utf16(bytes, u16::from_be_bytes)?,
        _ => str::from_utf8(bytes)
            .map_err(|error| bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count())?
            .to_owned(),
    };
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// Leaves out the text, which may hold a password.
impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.path, f)
    }
}
