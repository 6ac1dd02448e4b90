use std::path::{Path, PathBuf};

use callsign::BoxError;
use tantivy::TantivyError;
use tantivy::directory::error::LockError;

use crate::InputError;

/// An index cannot be opened, updated or searched. An update that fails changes nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum IndexError {
    /// The folder holds no index.
    #[error("there is no index in {folder}; make one with `callsign index PATH --into {folder}`", folder = .0.display())]
    NotFound(PathBuf),
    /// The folder for a new index holds something else.
    #[error("{} holds other files; an index needs a new or empty folder", .0.display())]
    NotEmpty(PathBuf),
    /// The index has a format that this version cannot read.
    #[error("the index in {} was written by a newer version of Callsign", .0.display())]
    NewerFormat(PathBuf),
    /// Another update is under way.
    #[error("the index in {} is being updated; try again when that is done", .0.display())]
    Busy(PathBuf),
    /// The language is not known, or is not the one that the index has.
    #[error("{0}")]
    Language(String),
    /// The update would replace or expose documents that it does not own.
    #[error("{0}")]
    Conflict(String),
    /// A document cannot be read.
    #[error(transparent)]
    Input(#[from] InputError),
    /// The index's own files cannot be read or written.
    #[error("cannot use the index in {}", .0.display())]
    Storage(PathBuf, #[source] BoxError),
}

/// Names the index in an error of its storage.
pub(super) trait InIndex<T> {
    fn in_index(self, folder: &Path) -> Result<T, IndexError>;
}

impl<T, E: Into<BoxError>> InIndex<T> for Result<T, E> {
    fn in_index(self, folder: &Path) -> Result<T, IndexError> {
        self.map_err(|error| {
            let error = error.into();
            match error.downcast_ref() {
                Some(TantivyError::LockFailure(LockError::LockBusy, _)) => {
                    IndexError::Busy(folder.to_owned())
                }
                _ => IndexError::Storage(folder.to_owned(), error),
            }
        })
    }
}
