//! The backend behind `--server URL`.

mod api;
mod wire;

use std::time::Duration;

use callsign::ledger::{Grant, ToolStats};
use callsign::{
    Answer, CallId, CallRecord, Context, Json, Metadata, RunId, RunRecord, Timestamp, WaitId,
};
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use sse_stream::{Sse, SseStream};

pub(crate) use self::api::{Api, Listed};
use self::wire::{Params, run_view};
use crate::app::App;
use crate::backend::{Backend, CallFilter, Changes, Event, Order, Page, RunFilter, RunView};
use crate::error::{Error, Result};

/// How often, and how far apart, to try to take up a stream of events that has ended.
const RECONNECTS: (u32, Duration) = (30, Duration::from_secs(1));

/// The backend of the server at `url`.
pub(crate) fn connect<'a>(_app: &'a App, url: &str) -> Result<impl Backend + use<'a>> {
    Api::new(url)
}

impl Api {
    async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        Ok(self.read::<Listed<T>>(self.request(Method::GET, path)).await?.data)
    }

    /// Sends a request about a run, in a context.
    async fn steer(&self, path: &str, body: &Metadata, context: &Context) -> Result<RunView> {
        run_view(
            &self
                .read(wire::with_headers(self.request(Method::POST, path), context).json(body))
                .await?,
        )
    }

    async fn events(&self, after: Option<&str>) -> Result<Events> {
        let request = after.into_iter().fold(self.request(Method::GET, "events"), |request, id| {
            request.header("last-event-id", id)
        });
        Ok(SseStream::from_bytes_stream(self.send(request).await?.bytes_stream()).boxed())
    }
}

impl Backend for Api {
    async fn call(&self, id: CallId) -> Result<Option<CallRecord>> {
        self.find(self.request(Method::GET, &format!("calls/{id}"))).await
    }

    async fn calls(&self, filter: &CallFilter, page: Page<CallId>) -> Result<Vec<CallRecord>> {
        self.list(&Params::from(filter).with_page(page).on("calls")).await
    }

    async fn follow(&self) -> Result<impl Changes> {
        Ok(Feed { api: self, events: self.events(None).await?, last: None })
    }

    async fn stats(&self, filter: &CallFilter) -> Result<Vec<ToolStats>> {
        self.list(&Params::from(filter).on("stats")).await
    }

    async fn run(&self, id: RunId) -> Result<Option<RunView>> {
        self.find::<Json>(self.request(Method::GET, &format!("runs/{id}")))
            .await?
            .as_ref()
            .map(run_view)
            .transpose()
    }

    async fn runs(&self, filter: &RunFilter, page: Page<RunId>) -> Result<Vec<RunRecord>> {
        self.list(&Params::from(filter).with_page(page).on("runs")).await
    }

    async fn answer(
        &self,
        call: CallId,
        wait: Option<WaitId>,
        answer: Answer,
    ) -> Result<CallRecord> {
        let (route, body) = wire::answer(&answer, wait)?;
        self.post(&format!("calls/{call}/{route}"), &body).await
    }

    async fn cancel(&self, run: RunId) -> Result<RunView> {
        run_view(&self.post(&format!("runs/{run}/cancel"), &json!({})).await?)
    }

    async fn prune(&self, before: Timestamp) -> Result<u64> {
        #[derive(Deserialize)]
        struct Pruned {
            runs: u64,
        }

        Ok(self.post::<Pruned>("prune", &json!({"before": before})).await?.runs)
    }

    async fn grant(&self, like: &CallRecord, lasting: Duration) -> Result<Grant> {
        self.post("grants", &json!({"call_id": like.id(), "expires_in_seconds": lasting.as_secs()}))
            .await
    }

    async fn grants(&self) -> Result<Vec<Grant>> {
        self.list("grants").await
    }

    async fn revoke(&self, grant: CallId) -> Result<()> {
        self.find::<Grant>(self.request(Method::DELETE, &format!("grants/{grant}"))).await.map(drop)
    }

    async fn drive(
        &self,
        order: Order,
        context: Context,
        watch: &mut dyn FnMut(Event),
    ) -> Result<RunView> {
        let mut body = wire::carried(&context)?;
        let run = match order {
            Order::Resume(run) => run,
            Order::Start { agent, prompt, after } => {
                body.extend([
                    ("agent", Json::from(agent)),
                    ("input", prompt.into()),
                    ("after", Json::of(&after)?),
                    ("background", true.into()),
                ]);
                self.steer("runs", &std::mem::take(&mut body), &context).await?.record.id()
            }
        };
        watch(Event::Started(run));
        let (resume, cancel) = (format!("runs/{run}/resume"), format!("runs/{run}/cancel"));
        tokio::select! {
            rested = self.steer(&resume, &body, &context) => rested,
            () = context.cancellation().cancelled() => {
                self.steer(&cancel, &Metadata::new(), &context).await?;
                self.steer(&resume, &Metadata::new(), &context).await
            }
        }
    }
}

type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

struct Feed<'a> {
    api: &'a Api,
    events: Events,
    last: Option<String>,
}

impl Changes for Feed<'_> {
    async fn next(&mut self) -> Result<Vec<CallRecord>> {
        #[derive(Deserialize)]
        struct Data {
            #[serde(default)]
            calls: Vec<CallRecord>,
        }

        if let Some(Ok(event)) = self.events.next().await {
            self.last = event.id.or(self.last.take());
            return Ok(serde_json::from_str::<Data>(event.data.as_deref().unwrap_or("{}"))?.calls);
        }
        let mut events = Err(Error::failed("the server ended its stream of events"));
        for _ in 0..RECONNECTS.0 {
            tokio::time::sleep(RECONNECTS.1).await;
            events = self.api.events(self.last.as_deref()).await;
            if events.is_ok() {
                break;
            }
        }
        self.events = events?;
        Ok(Vec::new())
    }
}
