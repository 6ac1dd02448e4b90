//! `worker`, and the hand-off of runs to Temporal.

use callsign::{Context, Run, RunId, RunRequest, Runtime};

use crate::app::{App, Needs};
use crate::config::Config;
use crate::error::{Exit, Result};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {}

impl Command {
    pub(crate) fn needs(&self) -> Needs {
        match *self {}
    }

    pub(crate) async fn run(self, _app: &App) -> Result<Exit> {
        match self {}
    }
}

/// `[temporal]`.
#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TemporalSection {}

/// Hands runs to Temporal's workers.
#[derive(Debug)]
pub(crate) enum Handoff {}

/// The way to Temporal, if the config has `[temporal]`.
pub(crate) async fn connect(config: &Config, _runtime: &Runtime) -> Result<Option<Handoff>> {
    match config.temporal {
        Some(_) => Err(config.fault(&["temporal"], "this build lacks the feature `temporal`")),
        None => Ok(None),
    }
}

impl Handoff {
    /// Has a worker do the run, and gives it once it has ended or paused.
    pub(crate) async fn start(&self, _request: RunRequest, _context: Context) -> Result<Run> {
        match *self {}
    }

    /// Has a worker go on with the run, and gives it once it has ended or paused.
    pub(crate) async fn resume(&self, _run: RunId, _context: Context) -> Result<Run> {
        match *self {}
    }
}
