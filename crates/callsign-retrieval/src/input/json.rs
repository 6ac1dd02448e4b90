//! Records in JSON: an object a line, or an array of objects.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::column::Layout;
use super::{Column, InputError, LineCounter, Row};

/// The entries of an object in order, with any key that is there twice.
struct Entries<'a>(Vec<String>, Vec<&'a RawValue>);

impl<'de> Deserialize<'de> for Entries<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new(), Vec::new()))
    }
}

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry()? {
            self.0.push(key);
            self.1.push(value);
        }
        Ok(self)
    }
}

/// Whether the first line that is not a comment starts an object or an array of objects.
pub(crate) fn is_json(text: &str) -> bool {
    let mut marks = text
        .lines()
        .filter(|line| !is_comment(line))
        .flat_map(str::chars)
        .filter(|c| !c.is_whitespace());
    matches!(
        (marks.next(), marks.next()),
        (Some('{'), Some('"' | '\'' | '}')) | (Some('['), Some('{' | ']'))
    )
}

pub(crate) fn is_comment(line: &str) -> bool {
    ["#", "//"].iter().any(|mark| line.trim_start().starts_with(mark))
}

/// Every record of a text.
pub(crate) fn rows<const N: usize>(
    text: &str,
    columns: &[Column; N],
) -> Result<Vec<Row<N>>, InputError> {
    let text = text
        .lines()
        .map(|line| if is_comment(line) { "" } else { line })
        .collect::<Vec<_>>()
        .join("\n");
    let mut lines = LineCounter::new(&text, 1);
    let mut rows = Vec::new();
    for value in serde_json::Deserializer::from_str(&text).into_iter::<&RawValue>() {
        let value = value.map_err(|error| invalid(error.line(), &error))?;
        for record in serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]) {
            let line = lines.line_at(record.get().as_ptr().addr() - text.as_ptr().addr());
            rows.push(row(record.get(), line, columns)?);
        }
    }
    Ok(rows)
}

/// The record that is all of `text`.
pub(crate) fn row<const N: usize>(
    text: &str,
    line: usize,
    columns: &[Column; N],
) -> Result<Row<N>, InputError> {
    let Entries(keys, values) =
        serde_json::from_str(text).map_err(|error| invalid(line, &error))?;
    let Layout { places, other } = Layout::of(columns, &keys, line)?;
    let mut cells = [const { None }; N];
    for ((cell, place), column) in cells.iter_mut().zip(places).zip(columns) {
        let Some(value) = place.map(|place| values[place].get()) else { continue };
        *cell = Some(match value.as_bytes() {
            [b'"', ..] => serde_json::from_str(value).map_err(|error| invalid(line, &error))?,
            [b'[' | b'{', ..] => {
                return Err(InputError::at(
                    line,
                    format!("the {} must be one string or number", column.what),
                ));
            }
            b"null" => String::new(),
            _ => value.to_owned(),
        });
    }
    Ok(Row { line, cells, other })
}

fn invalid(line: usize, error: &serde_json::Error) -> InputError {
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
    InputError::at(line, format!("expected one JSON object a line: {cause}"))
}
