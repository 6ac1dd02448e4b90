//! Reads the files that people write, as their editors and spreadsheets save them.

mod column;
pub(crate) mod json;
pub(crate) mod table;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};

pub(crate) use self::column::{Column, Row, canonical_id};

/// A file of judgements, questions or documents cannot be read, or has more than one reading.
#[derive(Debug, thiserror::Error)]
pub struct InputError {
    path: Option<PathBuf>,
    line: Option<usize>,
    cause: String,
}

impl InputError {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self { path: None, line: None, cause: cause.into() }
    }

    pub(crate) fn at(line: usize, cause: impl Into<String>) -> Self {
        Self { line: Some(line), ..Self::new(cause) }
    }

    pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Self {
        Self::new(error.to_string()).in_file(path)
    }

    pub(crate) fn in_file(self, path: &Path) -> Self {
        Self { path: Some(path.to_owned()), ..self }
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            write!(f, "{}: ", path.display())?;
        }
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        f.write_str(&self.cause)
    }
}

/// Gives the text of a file to `parse`, and names the file in any error.
pub(crate) fn read<T>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, InputError>,
) -> Result<T, InputError> {
    let bytes = std::fs::read(path).map_err(|error| InputError::unreadable(path, &error))?;
    let not_text = || InputError::new("this is not a text file; save it as CSV, TSV or JSON lines");
    let (text, _) =
        decode(&bytes, None).ok_or_else(not_text).map_err(|error| error.in_file(path))?;
    parse(&text).map_err(|error| error.in_file(path))
}

/// The UTF-16 that starts with these bytes, if it has no byte-order mark and starts in Latin letters.
pub(crate) fn unmarked_utf16(bytes: &[u8]) -> Option<&'static Encoding> {
    match bytes {
        [1..=255, 0, 1..=255, 0, ..] => Some(UTF_16LE),
        [0, 1..=255, 0, 1..=255, ..] => Some(UTF_16BE),
        _ => None,
    }
}

/// The text in `bytes` and whether its encoding is a guess, or `None` for a binary file.
pub(crate) fn decode<'a>(
    bytes: &'a [u8],
    declared: Option<&'static Encoding>,
) -> Option<(Cow<'a, str>, bool)> {
    let wide =
        Encoding::for_bom(bytes).map(|(encoding, _)| encoding).or_else(|| unmarked_utf16(bytes));
    let (text, guessed) = match (wide, str::from_utf8(bytes)) {
        (Some(encoding), _) => (encoding.decode(bytes).0, false),
        (None, Ok(text)) => (text.into(), false),
        (None, Err(_)) => (declared.unwrap_or(WINDOWS_1252).decode(bytes).0, declared.is_none()),
    };
    // Fixed-width exports leave a few NULs in good text.
    let allowed = if guessed { 0 } else { text.len() / 10 };
    (text.matches('\0').count() <= allowed).then_some((text, guessed))
}

/// The text with `\n` for every line break, and without the marks that start and end files.
pub(crate) fn tidy(text: &str) -> String {
    let text = text.trim_end_matches('\u{1a}').replace(['\u{feff}', '\0'], "");
    text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n")
}

/// Like [`tidy`], and also empties the lines of a Markdown code fence around pasted records.
pub(crate) fn tidy_records(text: &str) -> String {
    tidy(text)
        .split_inclusive('\n')
        .map(|line| if line.starts_with("```") { "\n" } else { line })
        .collect()
}

/// Gives the line of each of a rising series of offsets into a text.
struct LineCounter<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl<'a> LineCounter<'a> {
    fn new(text: &'a str, first_line: usize) -> Self {
        Self { text, offset: 0, line: first_line }
    }

    fn line_at(&mut self, offset: usize) -> usize {
        let passed = self.text.as_bytes().get(self.offset..offset).unwrap_or_default();
        self.line += passed.iter().filter(|&&byte| byte == b'\n').count();
        self.offset = offset;
        self.line
    }
}
