//! Takes the place of `handoff` in a build without the feature `temporal`.

use callsign::{Context, Run, RunId, RunRequest, Runtime};

use super::TemporalSection;
use crate::config::Config;
use crate::error::Result;

#[derive(Debug, Clone)]
pub(crate) enum Handoff {}

impl Handoff {
    pub(super) async fn connect(config: &Config, _: &TemporalSection, _: &Runtime) -> Result<Self> {
        Err(config.fault(&["temporal"], "this build lacks it: install with `--features temporal`"))
    }

    pub(super) async fn work(&self, _: impl Future<Output = ()>) -> Result<()> {
        match *self {}
    }

    pub(crate) async fn start(&self, _: RunRequest, _: Context) -> Result<Run> {
        match *self {}
    }

    pub(crate) async fn resume(&self, _: RunId, _: Context) -> Result<Run> {
        match *self {}
    }
}
