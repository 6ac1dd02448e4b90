//! `wrap` and `mcp`.

use callsign::RuntimeBuilder;

use crate::app::{App, Needs};
use crate::error::{Exit, Result};
use crate::wiring::Wiring;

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

/// `[gateway]`.
#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GatewaySection {}

/// Gives the config's runtime the tools that the gateway serves.
pub(crate) fn tools(wiring: &Wiring<'_>, builder: RuntimeBuilder) -> Result<RuntimeBuilder> {
    let builder = wiring.servers.values().cloned().fold(builder, RuntimeBuilder::toolset);
    Ok(wiring.tools.iter().cloned().fold(builder, RuntimeBuilder::tool))
}
