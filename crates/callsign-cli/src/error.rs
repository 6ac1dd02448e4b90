//! How a command ends.

use std::fmt;
use std::process::ExitCode;

use callsign::internal::error_chain;

use crate::output;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// The process's exit status.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Waiting = 3,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// Why a command stopped. `?` makes any standard error a [failure](Self::failed), with its causes.
#[derive(Debug)]
pub(crate) struct Error {
    exit: Exit,
    message: String,
}

impl Error {
    /// The work could not be done.
    pub(crate) fn failed(message: impl fmt::Display) -> Self {
        Self { exit: Exit::Failed, message: message.to_string() }
    }

    /// The command line or the config is wrong.
    pub(crate) fn usage(message: impl fmt::Display) -> Self {
        Self { exit: Exit::Usage, message: message.to_string() }
    }

    /// Whoever reads the output has had enough, as `head` does. That is no failure.
    pub(crate) fn output_closed() -> Self {
        Self { exit: Exit::Done, message: String::new() }
    }

    pub(crate) fn is_output_closed(&self) -> bool {
        self.exit == Exit::Done
    }

    /// Tells the user, and gives the exit status.
    pub(crate) fn report(self) -> Exit {
        if !self.is_output_closed() {
            output::error(&self.message);
        }
        self.exit
    }
}

impl<E: std::error::Error + 'static> From<E> for Error {
    fn from(error: E) -> Self {
        Self::failed(error_chain(&error))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
