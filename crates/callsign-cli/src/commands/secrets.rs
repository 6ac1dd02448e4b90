//! `secrets`.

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

/// `[credentials.NAME]`.
#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CredentialSection {}

/// `[vault]`.
#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct VaultSection {}

/// Tells a runtime where credentials come from. Nothing is read until one is needed.
pub(crate) fn credentials(_wiring: &Wiring<'_>, builder: RuntimeBuilder) -> Result<RuntimeBuilder> {
    Ok(builder)
}
