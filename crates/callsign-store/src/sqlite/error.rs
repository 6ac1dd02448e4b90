use std::io;
use std::path::Path;

use callsign::ledger::{LedgerError, LedgerErrorKind};
use rusqlite::ErrorCode;

/// A failure that does not yet name its file.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(super) fn kind(&self) -> LedgerErrorKind {
        match self {
            Self::Sqlite(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => LedgerErrorKind::Full,
                Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                    LedgerErrorKind::Locked
                }
                // A missing table, a column of the wrong type, a broken constraint.
                None | Some(ErrorCode::Unknown | ErrorCode::ConstraintViolation) => {
                    LedgerErrorKind::Damaged
                }
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                    LedgerErrorKind::Damaged
                }
                Some(_) => LedgerErrorKind::Unavailable,
            },
            Self::Io(error) => match error.kind() {
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => LedgerErrorKind::Full,
                _ => LedgerErrorKind::Unavailable,
            },
            Self::Ledger(error) => error.kind(),
        }
    }

    pub(super) fn at(self, path: &Path) -> LedgerError {
        let (kind, path) = (self.kind(), path.display());
        let message = match (self, kind) {
            (Self::Ledger(error), _) => format!("{path}: {error}"),
            (_, LedgerErrorKind::Full) => format!("the disk that holds the ledger {path} is full"),
            (_, LedgerErrorKind::Locked) => {
                format!("another program keeps the ledger {path} locked")
            }
            (cause, LedgerErrorKind::Damaged) => {
                format!("{path} is damaged or is not a ledger: {cause}")
            }
            (cause, _) => format!("cannot use the ledger {path}: {cause}"),
        };
        LedgerError::new(kind, message)
    }
}
