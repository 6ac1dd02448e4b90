//! `serve` and `keys`.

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

/// `[server]`.
pub(crate) type ServerSection = callsign_server::ServerConfig;

/// `[[webhooks]]`.
#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WebhookSection {}

/// Checks `[server]` and `[[webhooks]]` for `callsign check`, with no I/O and no environment.
pub(crate) fn validate(_config: &Config) -> Result<()> {
    Ok(())
}
