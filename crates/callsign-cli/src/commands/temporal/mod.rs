//! `worker`, and the hand-off of runs to Temporal.

#[cfg_attr(not(feature = "temporal"), path = "absent.rs")]
mod handoff;

pub(crate) use self::handoff::Handoff;
use crate::app::{App, Needs};
use crate::config::Config;
use crate::error::{Error, Exit, Result};
use crate::output;
use crate::system::Signals;
use crate::wiring::Wiring;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Execute the config's runs for Temporal
    Worker,
}

impl Command {
    pub(crate) fn needs(&self) -> Needs {
        Needs::SERVICE
    }

    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let missing = || Error::usage("a worker needs a config with a [temporal] section");
        let section = app.config.temporal.as_ref().ok_or_else(missing)?;
        let wiring = Wiring::open(app).await?;
        let runtime = wiring.runtime()?;
        let handoff = Handoff::connect(&app.config, section, &runtime).await?;
        wiring.warn_of_unmatched_patterns(&app.config.context()).await;

        let mut signals = Signals::new()?;
        output::note(format_args!("Working for Temporal at {}.", section.address));
        let stop = async {
            signals.next().await;
            output::note("Stopping once the running calls are recorded.");
            // Begun first, so that a step starts no more calls.
            tokio::spawn({
                let runtime = runtime.clone();
                async move { runtime.shutdown().await }
            });
        };
        let worked = handoff.work(stop).await;
        runtime.shutdown().await;
        wiring.close().await;
        worked.map(|()| Exit::Done)
    }
}

/// `[temporal]`.
#[derive(Debug, serde::Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "temporal"), expect(dead_code))]
pub(crate) struct TemporalSection {
    address: String,
    namespace: Option<String>,
    task_queue: Option<String>,
    api_key_env: Option<String>,
}

/// The way to Temporal, if the config has `[temporal]`.
pub(crate) async fn connect(
    config: &Config,
    runtime: &callsign::Runtime,
) -> Result<Option<Handoff>> {
    match &config.temporal {
        Some(section) => Handoff::connect(config, section, runtime).await.map(Some),
        None => Ok(None),
    }
}
