//! `index` and `eval`.

use callsign::{AgentBuilder, AnyTool};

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

/// `[indexes.NAME]`.
#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct IndexSection {}

/// The search tools of the config's indexes. No index is opened until it is searched.
pub(crate) fn tools(_config: &Config) -> Result<Vec<AnyTool>> {
    Ok(Vec::new())
}

/// Makes one of the config's indexes an agent's memory.
pub(crate) fn memory(config: &Config, index: &str, _agent: AgentBuilder) -> Result<AgentBuilder> {
    Err(config.fault(&["indexes", index], "this build has no retrieval"))
}
