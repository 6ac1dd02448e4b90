use std::error::Error as _;

use callsign::ledger::{LedgerError, LedgerErrorKind};
use deadpool_postgres::PoolError;
use tokio_postgres::error::SqlState;

/// A failure that does not yet name its database.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("{}", describe(.0))]
    Postgres(#[from] tokio_postgres::Error),
    #[error("it did not answer in time")]
    Silent,
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

/// Leaves out the server's details, which may quote a row.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<PoolError> for Error {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => Self::Postgres(error),
            PoolError::PostCreateHook(deadpool_postgres::HookError::Backend(error)) => {
                Self::Postgres(error)
            }
            _ => Self::Silent,
        }
    }
}

impl Error {
    /// Whether the server was away, as it is while it restarts or fails over.
    pub(super) fn may_pass(&self) -> bool {
        match self {
            Self::Postgres(error) => match error.code() {
                Some(code) => {
                    ["08", "40", "57P"].iter().any(|class| code.code().starts_with(class))
                        || *code == SqlState::TOO_MANY_CONNECTIONS
                }
                None => {
                    error.is_closed()
                        || error.source().is_some_and(|cause| cause.is::<std::io::Error>())
                }
            },
            Self::Silent => true,
            Self::Ledger(_) => false,
        }
    }

    pub(super) fn at(self, place: &str) -> LedgerError {
        let kind = match &self {
            Self::Ledger(error) => {
                return LedgerError::new(error.kind(), format!("{place}: {error}"));
            }
            Self::Postgres(error) => match error.code() {
                Some(&SqlState::DISK_FULL) => LedgerErrorKind::Full,
                Some(&SqlState::LOCK_NOT_AVAILABLE) => LedgerErrorKind::Locked,
                Some(
                    &SqlState::DATA_CORRUPTED
                    | &SqlState::INDEX_CORRUPTED
                    | &SqlState::UNDEFINED_TABLE
                    | &SqlState::UNDEFINED_COLUMN
                    | &SqlState::DUPLICATE_TABLE,
                ) => LedgerErrorKind::Damaged,
                _ => LedgerErrorKind::Unavailable,
            },
            Self::Silent => LedgerErrorKind::Unavailable,
        };
        LedgerError::new(kind, format!("cannot use the ledger at {place}: {self}"))
    }
}
