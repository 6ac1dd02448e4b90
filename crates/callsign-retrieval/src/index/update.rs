//! Brings an index in line with a path.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::writer::Writer;
use super::{Index, IndexError, source};
use crate::InputError;

const DEFAULT_PASSAGE_BYTES: usize = 2000;
const MIN_PASSAGE_BYTES: usize = 100;

/// An update of an [`Index`] from one path, to be [run](Self::run).
///
/// It adds what is new, replaces what has changed and removes what is gone from that path.
/// Documents from other paths stay.
#[must_use = "an update does nothing until it is run"]
pub struct Update {
    pub(super) index: Index,
    pub(super) path: PathBuf,
    pub(super) tenant: Option<String>,
    pub(super) prefix: String,
    pub(super) passage_bytes: usize,
    pub(super) replace: bool,
    progress: Option<Box<dyn Fn(u64, u64) + Send + Sync>>,
}

impl Update {
    pub(super) fn new(index: Index, path: PathBuf) -> Self {
        let passage_bytes = DEFAULT_PASSAGE_BYTES;
        Self {
            index,
            path,
            tenant: None,
            prefix: String::new(),
            passage_bytes,
            replace: false,
            progress: None,
        }
    }

    /// Lets only principals of this tenant find the documents. Otherwise everyone does.
    pub fn with_tenant(self, tenant: impl Into<String>) -> Self {
        Self { tenant: Some(tenant.into()), ..self }
    }

    /// Puts `prefix` before each id, to keep apart two paths that have the same ids.
    pub fn with_prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Sets the size of the longest passage: 2,000 bytes unless set, and at least 100.
    pub fn with_passage_bytes(self, bytes: usize) -> Self {
        Self { passage_bytes: bytes.max(MIN_PASSAGE_BYTES), ..self }
    }

    /// Also removes the documents that other paths gave with the same tenant, or with none.
    pub fn with_replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    /// Calls `progress` with the bytes read so far and the bytes in all.
    pub fn with_progress(self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Box::new(progress)), ..self }
    }

    /// Does the update, wholly or not at all. It blocks the thread.
    pub fn run(self) -> Result<Indexed, IndexError> {
        let mut report = Indexed::default();
        let sources = source::find(&self.path, &self.index.0.folder, &mut report)?;
        let (mut done, total) = (0, sources.iter().map(|source| source.bytes).sum());
        let mut writer = Writer::new(&self)?;
        for source in &sources {
            let warning = source.read(&mut |document, read| {
                self.progress.iter().for_each(|progress| progress(done + read, total));
                writer.put(document, &source.path, &mut report)
            })?;
            warning.into_iter().for_each(|warning| report.warn(&source.path, warning));
            done += source.bytes;
        }
        // An empty folder is more often a wrong path or a missing mount than a wish to remove all.
        if report.added + report.updated + report.unchanged == 0 && !self.replace {
            let cause = "there are no documents here: no .txt, .md or .html file, and no line of a corpus.jsonl";
            return Err(InputError::new(cause).in_file(&self.path).into());
        }
        writer.commit(&mut report)?;
        Ok(report)
    }
}

impl fmt::Debug for Update {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Update")
            .field("index", &self.index)
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}

/// What an [`Update`] did.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Indexed {
    pub(super) added: usize,
    pub(super) updated: usize,
    pub(super) unchanged: usize,
    pub(super) removed: usize,
    pub(super) skipped: usize,
    pub(super) passages: u64,
    warnings: Vec<String>,
}

impl Indexed {
    pub(super) fn warn(&mut self, path: &Path, warning: &str) {
        self.warnings.push(format!("{}: {warning}", path.display()));
    }

    /// How many documents were new.
    pub fn added(&self) -> usize {
        self.added
    }

    /// How many documents had changed.
    pub fn updated(&self) -> usize {
        self.updated
    }

    /// How many documents were left as they were.
    pub fn unchanged(&self) -> usize {
        self.unchanged
    }

    /// How many documents were gone.
    pub fn removed(&self) -> usize {
        self.removed
    }

    /// How many files were of a type that is not indexed.
    pub fn skipped(&self) -> usize {
        self.skipped
    }

    /// How many passages the whole index now has.
    pub fn passages(&self) -> u64 {
        self.passages
    }

    /// A line for each file that was passed over or read on a guess.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
