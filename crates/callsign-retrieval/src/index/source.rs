//! Finds and reads the documents under a path.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use walkdir::{DirEntry, WalkDir};

use super::{IndexError, Indexed, markup};
use crate::input::{self, Column, InputError, Row, json};

const ID: Column = Column {
    what: "document id",
    names: &[&["_id"], &["doc-id", "document-id", "corpus-id", "docno"], &["id"]],
    required: true,
};
const COLUMNS: [Column; 4] = [
    ID,
    Column { what: "title", names: &[&["title"]], required: false },
    Column { what: "text", names: &[&["text"], &["contents", "content", "body"]], required: true },
    Column { what: "tenant", names: &[&["tenant", "tenant-id"]], required: false },
];

pub(super) struct Document {
    pub(super) id: String,
    pub(super) title: String,
    pub(super) text: String,
    pub(super) tenant: Option<String>,
    /// Its line, if it is from a corpus.
    pub(super) line: Option<usize>,
}

#[derive(Clone, Copy)]
enum Format {
    Text,
    Markdown,
    Html,
    Corpus,
}

impl Format {
    fn of(path: &Path, named_by_user: bool) -> Option<Self> {
        let is_corpus = named_by_user || path.file_stem()?.eq_ignore_ascii_case("corpus");
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "txt" | "text" | "rst" => Some(Self::Text),
            "md" | "markdown" | "mdx" => Some(Self::Markdown),
            "html" | "htm" | "xhtml" => Some(Self::Html),
            "jsonl" | "ndjson" if is_corpus => Some(Self::Corpus),
            _ => None,
        }
    }
}

/// A file that holds documents.
pub(super) struct Source {
    pub(super) path: PathBuf,
    pub(super) bytes: u64,
    /// Its path below the root, with `/` on every system.
    id: String,
    format: Format,
}

/// The files under `root` in the order of their names, but for hidden ones and those of the index.
pub(super) fn find(
    root: &Path,
    index: &Path,
    report: &mut Indexed,
) -> Result<Vec<Source>, InputError> {
    let wanted = |entry: &DirEntry| {
        let is_index = || {
            entry.file_type().is_dir()
                && entry.path().canonicalize().is_ok_and(|path| path == index)
        };
        entry.depth() == 0
            || !(entry.file_name().as_encoded_bytes().starts_with(b".") || is_index())
    };
    let mut sources = Vec::new();
    for entry in WalkDir::new(root).sort_by_file_name().into_iter().filter_entry(wanted) {
        let entry = entry.map_err(|error| {
            let cause = error.io_error().map_or_else(|| error.to_string(), ToString::to_string);
            InputError::new(cause).in_file(error.path().unwrap_or(root))
        })?;
        let (path, is_root) = (entry.path(), entry.depth() == 0);
        if entry.path_is_symlink() && !is_root {
            report.warn(path, "skipped, because it is a symbolic link");
            continue;
        }
        let metadata = fs::metadata(path).map_err(|error| InputError::unreadable(path, &error))?;
        match Format::of(path, is_root).filter(|_| metadata.is_file()) {
            _ if metadata.is_dir() => {}
            Some(format) => {
                let parts =
                    path.iter().skip(path.iter().count().saturating_sub(entry.depth().max(1)));
                let id = parts.map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/");
                sources.push(Source { path: path.to_owned(), bytes: metadata.len(), id, format });
            }
            None => report.skipped += 1,
        }
    }
    Ok(sources)
}

/// Takes a document, and how many bytes of its file have been read.
type Sink<'a> = dyn FnMut(Document, u64) -> Result<(), IndexError> + 'a;

impl Source {
    /// Gives each document to `sink`, holding one at a time. Returns a warning, if there is one.
    pub(super) fn read(&self, sink: &mut Sink<'_>) -> Result<Option<&'static str>, IndexError> {
        let extract = match self.format {
            Format::Corpus => return self.read_corpus(sink).map(|()| None),
            Format::Text => |text: &str| (String::new(), text.to_owned()),
            Format::Markdown => markup::markdown,
            Format::Html => markup::html,
        };
        let bytes =
            fs::read(&self.path).map_err(|error| InputError::unreadable(&self.path, &error))?;
        let declared = matches!(self.format, Format::Html)
            .then(|| markup::declared_encoding(&bytes))
            .flatten();
        let Some((text, guessed)) = input::decode(&bytes, declared) else {
            return Ok(Some("skipped, because it is not text"));
        };
        let (mut title, text) = extract(&input::tidy(&text));
        if title.is_empty() {
            title = self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        }
        sink(Document { id: self.id.clone(), title, text, tenant: None, line: None }, self.bytes)?;
        Ok(guessed.then_some("read as Windows-1252, because it is not UTF-8"))
    }

    fn read_corpus(&self, sink: &mut Sink<'_>) -> Result<(), IndexError> {
        let unreadable = |error| InputError::unreadable(&self.path, &error);
        let (mut file, mut start) = (File::open(&self.path).map_err(unreadable)?, Vec::new());
        (&file).take(4).read_to_end(&mut start).and_then(|_| file.rewind()).map_err(unreadable)?;
        let utf8 = DecodeReaderBytesBuilder::new()
            .encoding(input::unmarked_utf16(&start))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(file);
        let mut read = 0;
        for (line, bytes) in (1..).zip(BufReader::new(utf8).split(b'\n')) {
            let bytes = bytes.map_err(unreadable)?;
            read += bytes.len() as u64 + 1;
            for record in bytes.split(|&byte| byte == b'\r') {
                if let Some(document) =
                    document(record, line).map_err(|error| error.in_file(&self.path))?
                {
                    sink(document, read.min(self.bytes))?;
                }
            }
        }
        Ok(())
    }
}

fn document(record: &[u8], line: usize) -> Result<Option<Document>, InputError> {
    let record = str::from_utf8(record)
        .map_err(|_| InputError::at(line, "this is not UTF-8; save the file as UTF-8"))?;
    let record =
        record.trim_matches(|c: char| c.is_whitespace() || ['\u{feff}', '\u{1a}'].contains(&c));
    if record.is_empty() || json::is_comment(record) {
        return Ok(None);
    }
    let Row { cells: [id, title, text, tenant], .. } = json::row(record, line, &COLUMNS)?;
    if tenant.as_deref().is_some_and(|tenant| tenant.trim().is_empty()) {
        return Err(InputError::at(
            line,
            "the tenant is empty; leave the key out to share the document with everyone",
        ));
    }
    let (title, text) = (title.unwrap_or_default(), text.unwrap_or_default());
    Ok(Some(Document { id: ID.id(line, id)?, title, text, tenant, line: Some(line) }))
}
