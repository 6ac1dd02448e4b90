//! A call that waits, as a task: the modern extension, and the experiment of 2025-11-25.
//! A task's id is its call's, so it is as durable as the ledger.

use std::sync::Arc;

use callsign::{CallRecord, CallState};

use super::attend::{Attendance, input_requests};
use super::calls::Found;
use super::exchange::Exchange;
use super::{Shared, waiting};
use crate::protocol::{meta, method};
use crate::rpc::{Object, Outcome, RpcError};

const POLL_MILLISECONDS: u32 = 500;

/// Whether the client would rather have a task than be held.
pub(super) fn is_wanted(exchange: &Exchange) -> bool {
    exchange.method == method::CALL
        && (exchange.takes_tasks() || (!exchange.is_modern && exchange.params.has("task")))
}

fn describe(call: &CallRecord, status: &str, exchange: &Exchange) -> Object {
    let (ttl, poll) =
        if exchange.is_modern { ("ttlMs", "pollIntervalMs") } else { ("ttl", "pollInterval") };
    let answered = call.answers().map(callsign::Answered::at);
    let updated = answered
        .chain(call.started_at())
        .chain(call.ended_at())
        .max()
        .unwrap_or(call.requested_at());
    Object::new()
        .with("taskId", call.id().to_string())
        .with("status", status)
        .with("createdAt", call.requested_at().to_string())
        .with("lastUpdatedAt", updated.to_string())
        .with(ttl, None::<u32>)
        .with(poll, POLL_MILLISECONDS)
}

fn ended(call: &CallRecord, exchange: &Exchange) -> Object {
    match (call.state(), waiting::outcome(call), exchange.is_modern) {
        (CallState::Cancelled, ..) => describe(call, "cancelled", exchange),
        (_, Ok(result), true) => describe(call, "completed", exchange)
            .with("result", result.with("resultType", "complete")),
        (_, Err(error), true) => describe(call, "failed", exchange).with("error", error.0),
        (CallState::Completed, _, false) => describe(call, "completed", exchange),
        (_, _, false) => describe(call, "failed", exchange),
    }
}

impl Shared {
    /// The result of a `tools/call` that became this task.
    pub(super) fn announce_task(
        &self,
        call: &CallRecord,
        waiting: Option<&CallRecord>,
        exchange: &Exchange,
    ) -> Object {
        let task = describe(call, "working", exchange)
            .with_some("statusMessage", waiting.map(|_| self.status(call, waiting)));
        if exchange.is_modern {
            task.with("resultType", "task")
        } else {
            Object::new().with("task", task)
        }
    }

    pub(super) async fn task(self: &Arc<Self>, exchange: &Exchange) -> Outcome {
        let method = match (&*exchange.method, exchange.is_modern) {
            ("tasks/list", false) => {
                let jobs = self.jobs.of_principal(exchange.context.principal());
                let tasks: Vec<_> = jobs
                    .into_iter()
                    .map(|job| self.task_status(&Found::Live(job), exchange))
                    .collect();
                return Ok(Object::new().with("tasks", tasks));
            }
            (method @ ("tasks/get" | "tasks/cancel"), _)
            | (method @ "tasks/update", true)
            | (method @ "tasks/result", false) => method,
            _ => return Err(RpcError::method_not_found()),
        };
        let id = exchange.required("taskId")?;
        let unknown = || RpcError::invalid_params(format_args!("Unknown task: {id}"));
        match (method, self.find(&id, exchange).await?.ok_or_else(unknown)?) {
            ("tasks/get", found) => Ok(self.task_status(&found, exchange)),
            ("tasks/result", found) => {
                let mut result = match found {
                    Found::Live(job) => {
                        self.attend(exchange, Attendance::new(job, exchange)).await?
                    }
                    Found::Ended(call) => waiting::outcome(&call)?,
                };
                result.edit("_meta", |fields| {
                    fields.set(meta::RELATED_TASK, Object::new().with("taskId", &*id))
                });
                Ok(result)
            }
            ("tasks/update", Found::Live(job)) => {
                self.take_input(&job, exchange);
                Ok(Object::new())
            }
            (_, Found::Live(job)) => {
                job.cancellation.cancel();
                let mut changes = job.state.subscribe();
                self.closing
                    .run_until_cancelled(changes.wait_for(|state| state.outcome.is_some()))
                    .await;
                Ok(if exchange.is_modern {
                    Object::new()
                } else {
                    self.task_status(&Found::Live(job), exchange)
                })
            }
            (_, Found::Ended(_)) if exchange.is_modern => Ok(Object::new()),
            (_, Found::Ended(_)) => Err(RpcError::invalid_params("The task has ended already.")),
        }
    }

    fn task_status(&self, found: &Found, exchange: &Exchange) -> Object {
        let job = match found {
            Found::Ended(call) => return ended(call, exchange),
            Found::Live(job) => job,
        };
        let questions = self.questions_for(job, exchange);
        let state = job.state.borrow();
        match &state.call {
            Some(call) if call.state().is_outcome() => ended(call, exchange),
            Some(call) => describe(
                call,
                if questions.is_empty() { "working" } else { "input_required" },
                exchange,
            )
            .with("statusMessage", self.status(call, state.waiting.as_ref()))
            .with_some(
                "inputRequests",
                (exchange.is_modern && !questions.is_empty()).then(|| input_requests(&questions)),
            ),
            None => Object::new(),
        }
    }
}
