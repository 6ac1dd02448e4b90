use crate::text::named_enum;

named_enum! {
    /// The cause of a ledger's failure.
    LedgerErrorKind {
        /// It could not be opened or reached.
        Unavailable = "unavailable",
        /// Its disk is full.
        Full = "full",
        /// Another program has kept it locked.
        Locked = "locked",
        /// It is damaged, or is not a ledger.
        Damaged = "damaged",
        /// A later release wrote it. It was left untouched.
        NewerFormat = "newer_format",
        /// Another driver has taken the run over.
        LeaseLost = "lease_lost",
        /// A cursor or an address is malformed.
        Invalid = "invalid",
    }
}

/// The ledger could not be read or written.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct LedgerError {
    kind: LedgerErrorKind,
    message: String,
}

impl LedgerError {
    #[doc(hidden)]
    pub fn new(kind: LedgerErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The cause.
    pub fn kind(&self) -> LedgerErrorKind {
        self.kind
    }
}
