//! What a webhook says. It is worked out from the ledger for each attempt, and is always the same.

use callsign::internal::Event;
use callsign::ledger::LedgerError;
use callsign::{RunId, RunRecord, Timestamp, WaitKind};
use serde::{Deserialize, Serialize};

use super::target::{Kind, Target};
use crate::CompletionAddresses;
use crate::api::views::Call;
use crate::app::App;
use crate::runs::Trail;

/// The event that a message tells of.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Subject {
    pub(super) run: RunId,
    pub(super) position: u64,
}

#[derive(Serialize)]
struct Message {
    r#type: Kind,
    timestamp: Timestamp,
    data: Data,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Data {
    Call {
        #[serde(flatten)]
        call: Box<Call>,
        #[serde(skip_serializing_if = "Option::is_none")]
        completion_url: Option<String>,
    },
    Run(Box<RunRecord>),
}

pub(super) fn kind(event: &Event) -> Option<Kind> {
    match event {
        Event::CallWaiting { .. } => Some(Kind::CallWaiting),
        Event::RunEnded(_) => Some(Kind::RunEnded),
        _ => None,
    }
}

impl Subject {
    /// The `webhook-id`, by which a receiver knows a message that it has had.
    pub(super) fn id(&self) -> String {
        format!("msg_{}_{}", self.run, self.position)
    }

    /// None if the run has been pruned or is not for this target.
    pub(super) async fn body(
        &self,
        app: &App,
        target: &Target,
    ) -> Result<Option<String>, LedgerError> {
        let Some(mut trail) = Trail::open(app.ledger(), self.run).await? else { return Ok(None) };
        trail.advance_until(|trail| trail.position() >= self.position)?;
        let (Some(entry), run) = (trail.advance()?, trail.machine.record()) else {
            return Ok(None);
        };
        if target
            .config
            .tenant
            .as_deref()
            .is_some_and(|tenant| run.principal().tenant() != Some(tenant))
        {
            return Ok(None);
        }
        let (r#type, data) =
            match entry.event.calls().next().and_then(|call| trail.machine.call(call)) {
                Some(call) => {
                    // Its result had come ahead of its deferral, so it never waited.
                    let Some(wait) = call.waiting() else { return Ok(None) };
                    let expires_at =
                        wait.expires_at().unwrap_or(entry.at + CompletionAddresses::LASTING);
                    let is_job = wait.kind() == WaitKind::Result && !trail.is_client_tool(call);
                    let completion_url = is_job.then(|| app.addresses.until(call.id(), expires_at));
                    (
                        Kind::CallWaiting,
                        Data::Call {
                            call: Box::new(Call::new(app, app.mask.apply(call.clone()))),
                            completion_url,
                        },
                    )
                }
                None => (Kind::RunEnded, Data::Run(Box::new(run))),
            };
        Ok(serde_json::to_string(&Message { r#type, timestamp: entry.at, data }).ok())
    }
}
