//! Hands runs to Temporal's workers.

use callsign::{Cancellation, Context, Run, RunId, RunRequest, Runtime};
use callsign_temporal::Temporal;

use super::TemporalSection;
use crate::config::Config;
use crate::error::Result;
use crate::system;

#[derive(Debug, Clone)]
pub(crate) struct Handoff {
    temporal: Temporal,
    runtime: Runtime,
}

impl Handoff {
    pub(super) async fn connect(
        config: &Config,
        section: &TemporalSection,
        runtime: &Runtime,
    ) -> Result<Self> {
        let mut builder = Temporal::builder(&section.address);
        if let Some(namespace) = &section.namespace {
            builder = builder.namespace(namespace);
        }
        if let Some(task_queue) = &section.task_queue {
            builder = builder.task_queue(task_queue);
        }
        if let Some(name) = &section.api_key_env {
            let unset = || config.fault(&["temporal", "api_key_env"], "that variable is not set");
            builder = builder.api_key(system::variable(name).ok_or_else(unset)?);
        }
        Ok(Self { temporal: builder.connect(runtime).await?, runtime: runtime.clone() })
    }

    pub(super) async fn work(&self, stop: impl Future<Output = ()>) -> Result<()> {
        Ok(self.temporal.work(stop).await?)
    }

    /// Has a worker do the run, and gives it once it has ended or paused.
    pub(crate) async fn start(&self, request: RunRequest, context: Context) -> Result<Run> {
        let cancellation = context.cancellation().clone();
        let run = self.temporal.start(request.context(context)).await?;
        self.follow(run.id(), &cancellation).await
    }

    /// Has a worker go on with the run, and gives it once it has ended or paused.
    pub(crate) async fn resume(&self, run: RunId, context: Context) -> Result<Run> {
        let cancellation = context.cancellation().clone();
        self.temporal.resume(self.runtime.resume(run).context(context)).await?;
        self.follow(run, &cancellation).await
    }

    async fn follow(&self, run: RunId, cancellation: &Cancellation) -> Result<Run> {
        let slow = async {
            tokio::time::sleep(std::time::Duration::from_secs(5)).await;
            crate::output::note(format_args!("Waiting for a `callsign worker` to finish {run}."));
            std::future::pending().await
        };
        tokio::select! {
            rested = self.temporal.wait(run) => return Ok(rested?),
            () = cancellation.cancelled() => {}
            () = slow => {}
        }
        self.runtime.ledger().cancel(run).await?;
        Ok(self.temporal.wait(run).await?)
    }
}
