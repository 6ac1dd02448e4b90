//! The subcommands.

pub(crate) mod gateway;
pub(crate) mod retrieval;
pub(crate) mod secrets;
pub(crate) mod serve;
mod store;
pub(crate) mod temporal;

use crate::app::{App, Needs};
use crate::error::{Exit, Result};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Gateway(gateway::Command),
    #[command(flatten)]
    Serve(serve::Command),
    #[command(flatten)]
    Temporal(temporal::Command),
    #[command(flatten)]
    Retrieval(retrieval::Command),
    #[command(flatten)]
    Secrets(secrets::Command),
    #[command(flatten)]
    Store(store::Command),
    /// Check the config
    Check,
}

impl Command {
    pub(crate) fn needs(&self) -> Needs {
        match self {
            Self::Gateway(command) => command.needs(),
            Self::Serve(command) => command.needs(),
            Self::Temporal(command) => command.needs(),
            Self::Retrieval(command) => command.needs(),
            Self::Secrets(command) => command.needs(),
            Self::Store(command) => command.needs(),
            Self::Check => Needs::BRIEF,
        }
    }

    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        match self {
            Self::Gateway(command) => command.run(app).await,
            Self::Serve(command) => command.run(app).await,
            Self::Temporal(command) => command.run(app).await,
            Self::Retrieval(command) => command.run(app).await,
            Self::Secrets(command) => command.run(app).await,
            Self::Store(command) => command.run(app).await,
            Self::Check => {
                crate::wiring::Wiring::new(&app.config, callsign::Ledger::in_memory(), None)?
                    .runtime()?;
                serve::validate(&app.config).map(|()| Exit::Done)
            }
        }
    }
}
