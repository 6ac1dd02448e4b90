//! What the operating system knows.

use std::path::PathBuf;

use crate::error::{Error, Result};

/// A variable of the environment, unless it is unset or empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The name of the account that runs this process.
pub(crate) fn os_user() -> String {
    // A container's user id often has no entry in the password file.
    let named = || variable("USER").or_else(|| variable("USERNAME"));
    whoami::username().ok().or_else(named).unwrap_or_else(|| "unknown".to_owned())
}

/// Where Callsign keeps this user's files. It may not exist yet.
pub(crate) fn data_directory() -> Result<PathBuf> {
    let chosen = variable("CALLSIGN_DATA_DIR").map(PathBuf::from);
    chosen
        .or_else(|| Some(dirs::data_local_dir()?.join("callsign")))
        .ok_or_else(|| Error::usage("this user has no home directory: set CALLSIGN_DATA_DIR"))
}

/// A request to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Signal {
    /// Ctrl-C.
    Interrupt,
    /// SIGTERM.
    Terminate,
}

/// Hears requests to stop. From its making on, they no longer end the process by themselves.
#[derive(Debug)]
pub(crate) struct Signals {
    #[cfg(unix)]
    listeners: (tokio::signal::unix::Signal, tokio::signal::unix::Signal),
    #[cfg(windows)]
    listeners: (tokio::signal::windows::CtrlC, tokio::signal::windows::CtrlClose),
}

impl Signals {
    pub(crate) fn new() -> Result<Self> {
        #[cfg(unix)]
        let listeners = {
            use tokio::signal::unix::{SignalKind, signal};
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
        };
        #[cfg(windows)]
        let listeners = (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_close()?);
        Ok(Self { listeners })
    }

    /// The next request. It is cancel safe.
    pub(crate) async fn next(&mut self) -> Signal {
        tokio::select! {
            _ = self.listeners.0.recv() => Signal::Interrupt,
            _ = self.listeners.1.recv() => Signal::Terminate,
        }
    }
}
