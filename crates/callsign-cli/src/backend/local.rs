//! The backend that is a ledger, with this process as the driver.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use callsign::internal::Cursor;
use callsign::ledger::{AnswerTarget, Grant, ToolStats};
use callsign::{
    Answer, CallId, CallRecord, Context, Ledger, Principal, Progress, Run, RunError, RunEvent,
    RunId, RunRecord, RunStream, Runtime, Timestamp, WaitId,
};
use callsign_models::HttpModel;
use tokio::sync::OnceCell;

use super::{Backend, CallFilter, Changes, Event, Order, Page, RunFilter, RunView};
use crate::app::App;
use crate::commands::temporal;
use crate::config;
use crate::error::{Error, Result};
use crate::system;
use crate::wiring::Wiring;

const FEED_PAGE: usize = 500;

#[derive(Debug)]
pub(crate) struct Local<'a> {
    app: &'a App,
    ledger: &'a Ledger,
    model: Option<HttpModel>,
    /// Made for the first run, and kept so that servers are launched once.
    driver: OnceCell<(Wiring<'a>, Runtime)>,
}

impl<'a> Local<'a> {
    pub(crate) async fn open(app: &'a App) -> Result<Self> {
        Ok(Self { app, ledger: app.ledger().await?, model: None, driver: OnceCell::new() })
    }

    /// Has every agent ask this model in place of its own.
    pub(crate) fn with_model(self, model: Option<HttpModel>) -> Self {
        Self { model, ..self }
    }

    async fn driver(&self, context: &Context) -> Result<&(Wiring<'a>, Runtime)> {
        let wire = async || {
            let wiring = Wiring::new(&self.app.config, self.ledger.clone(), self.model.as_ref())?;
            let runtime = wiring.runtime()?;
            let listing = runtime.context_for(context.clone());
            tokio::select! {
                () = wiring.warn_of_unmatched_patterns(&listing) => {}
                () = context.cancellation().cancelled() => {
                    return Err(Error::failed("cancelled before the start"));
                }
            }
            Ok::<_, Error>((wiring, runtime))
        };
        self.driver.get_or_try_init(wire).await
    }

    /// A run that this config may go on with.
    async fn own_run(&self, id: RunId) -> Result<RunRecord> {
        let run = self.ledger.run_record(id).await?.ok_or(RunError::UnknownRun(id))?;
        if run.owner() == self.app.config.owner() {
            return Ok(run);
        }
        let hint = if Path::new(run.owner()).is_file() { ": name it with --config" } else { "" };
        Err(Error::failed(format!("{}{hint}", RunError::OtherOwner(run.owner().to_owned()))))
    }

    /// The agent that was asked for, or else that of the run to continue, or else the only one.
    async fn choose(
        &self,
        runtime: &Runtime,
        asked: Option<String>,
        after: Option<RunId>,
    ) -> Result<String> {
        let before = match after {
            Some(run) => {
                self.ledger.run_record(run).await?.and_then(|run| run.agent().map(str::to_owned))
            }
            None => None,
        };
        let names: Vec<&str> = runtime.agents().map(callsign::Agent::name).collect();
        let problem = match (asked.or(before), &names[..]) {
            (_, []) => {
                let place = match self.app.config.file() {
                    Some(file) => format!("{} has no agent", file.display()),
                    None => format!("there is no {} here", config::FILE_NAME),
                };
                format!(
                    "{place}: name a model, as in --model openai:gpt-5, or a config with --config FILE"
                )
            }
            (Some(name), _) if names.contains(&&*name) => return Ok(name),
            (None, [only]) => return Ok((*only).to_owned()),
            (Some(name), _) => {
                format!("there is no agent named {name:?} (the config has {})", names.join(", "))
            }
            (None, _) => format!("choose an agent with --agent: {}", names.join(", ")),
        };
        Err(Error::usage(problem))
    }
}

impl Backend for Local<'_> {
    async fn call(&self, id: CallId) -> Result<Option<CallRecord>> {
        Ok(self.ledger.call(id).await?)
    }

    async fn calls(&self, filter: &CallFilter, page: Page<CallId>) -> Result<Vec<CallRecord>> {
        Ok(self.ledger.calls(filter.query(page)).await?)
    }

    async fn follow(&self) -> Result<impl Changes> {
        Ok(Feed { ledger: self.ledger, cursor: self.ledger.store().feed_end().await? })
    }

    async fn stats(&self, filter: &CallFilter) -> Result<Vec<ToolStats>> {
        Ok(self.ledger.stats(filter.query(Page::FIRST)).await?)
    }

    async fn run(&self, id: RunId) -> Result<Option<RunView>> {
        Ok(self.ledger.run(id).await?.map(RunView::from))
    }

    async fn runs(&self, filter: &RunFilter, page: Page<RunId>) -> Result<Vec<RunRecord>> {
        Ok(self.ledger.runs(filter.query(page)).await?)
    }

    async fn answer(
        &self,
        call: CallId,
        wait: Option<WaitId>,
        answer: Answer,
    ) -> Result<CallRecord> {
        let target = wait.map_or(AnswerTarget::from(call), |wait| (call, wait).into());
        Ok(self.ledger.answer(target, answer.by(system::os_user())).await?)
    }

    async fn cancel(&self, run: RunId) -> Result<RunView> {
        Ok(self.ledger.cancel(run).await?.ok_or(RunError::UnknownRun(run))?.into())
    }

    async fn prune(&self, before: Timestamp) -> Result<u64> {
        Ok(self.ledger.prune(before).await?)
    }

    async fn grant(&self, like: &CallRecord, lasting: Duration) -> Result<Grant> {
        Ok(self.ledger.grant(like, lasting, Some(&system::os_user())).await?)
    }

    async fn grants(&self) -> Result<Vec<Grant>> {
        Ok(self.ledger.grants().await?)
    }

    async fn revoke(&self, grant: CallId) -> Result<()> {
        Ok(self.ledger.revoke(grant).await.map(drop)?)
    }

    async fn drive(
        &self,
        order: Order,
        context: Context,
        watch: &mut dyn FnMut(Event),
    ) -> Result<RunView> {
        let context = match order {
            Order::Start { .. } => with_os_user(context),
            Order::Resume(run) => {
                context.with_principal(self.own_run(run).await?.principal().clone())
            }
        };
        let (wiring, runtime) = self.driver(&context).await?;
        let temporal = temporal::connect(&self.app.config, runtime).await?;
        let run = match order {
            Order::Start { agent, prompt, after } => {
                let request = runtime.run(&self.choose(runtime, agent, after).await?, prompt);
                let request = after.into_iter().fold(request, callsign::RunRequest::after);

                match temporal {
                    Some(temporal) => temporal.start(request, context).await?,
                    None => relay(request.context(context).stream(), watch).await?,
                }
            }
            Order::Resume(run) => {
                wiring.collect_tasks(runtime, &context).await;
                match temporal {
                    Some(temporal) => temporal.resume(run, context).await?,
                    None => {
                        if self.model.is_none() {
                            wiring.check_keys(run).await?;
                        }
                        let resumed = runtime.resume(run).context(context).stream();
                        relay(resumed, watch).await.map_err(not_resumed)?
                    }
                }
            }
        };
        Ok(run.into())
    }

    fn whereabouts(&self) -> String {
        let url = self.app.store_url().unwrap_or_default();
        format!("in {}", url.strip_prefix("sqlite://").unwrap_or("the ledger"))
    }

    async fn close(&self) {
        if let Some((wiring, runtime)) = self.driver.get() {
            runtime.shutdown().await;
            wiring.close().await;
        }
    }
}

fn not_resumed(error: RunError) -> Error {
    match error {
        RunError::UnknownAgent(_) => {
            Error::usage(format!("{error}: if the run was started with --model, give that again"))
        }
        _ => error.into(),
    }
}

/// The context, with the operating system's user if it names none.
pub(crate) fn with_os_user(context: Context) -> Context {
    let given = context.principal().clone();
    let user = Principal::new(given.user().map_or_else(system::os_user, str::to_owned));
    context.with_principal(given.tenant().into_iter().fold(user, Principal::with_tenant))
}

/// Passes a run's events on, and gives the run once it has ended or paused.
pub(crate) async fn relay(
    mut stream: RunStream,
    watch: &mut dyn FnMut(Event),
) -> Result<Run, RunError> {
    while let Some(event) = stream.next().await {
        watch(match event {
            RunEvent::Started(run) => Event::Started(run),
            RunEvent::Text { agent_path, delta, .. } => {
                Event::Text { agent_path: agent_path.to_vec(), delta }
            }
            RunEvent::ModelCall(_) => Event::TurnEnded,
            RunEvent::Call(call) | RunEvent::Waiting(call) => Event::Call(call),
            RunEvent::Progress(call, progress) => Event::Progress(call, describe(&progress)),
            _ => continue,
        });
    }
    stream.finish().await
}

fn describe(progress: &Progress) -> String {
    let total = progress.total().map(|total| format!("/{total}")).unwrap_or_default();
    format!("{}{total} {}", progress.done(), progress.message().unwrap_or_default())
}

struct Feed<'a> {
    ledger: &'a Ledger,
    cursor: Cursor,
}

impl Changes for Feed<'_> {
    async fn next(&mut self) -> Result<Vec<CallRecord>> {
        let store = self.ledger.store();
        store.feed_changed(&self.cursor).await?;
        let mut changed = BTreeSet::new();
        for item in store.feed(&self.cursor, FEED_PAGE).await? {
            changed.extend(item.entry.event.calls());
            self.cursor = item.cursor;
        }
        let mut calls = Vec::new();
        for id in changed {
            calls.extend(self.ledger.call(id).await?);
        }
        Ok(calls)
    }
}
