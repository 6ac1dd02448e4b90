//! Who may answer a call, and standing approvals.

use std::time::Duration;

use callsign::internal::Event;
use callsign::ledger::{AnswerTarget, Grant};
use callsign::{Answer, Answered, CallId, CallRecord, Output, WaitId, WaitKind, Waiting};

use super::Access;
use crate::auth::Role;
use crate::error::ApiError;

impl Access {
    /// Whether the identity may approve or deny this wait of the call.
    pub(crate) fn may_decide(&self, call: &CallRecord, wait: &Waiting) -> bool {
        let (identity, approvers) = (&self.identity, wait.approvers());
        let own = identity.is(call.principal());
        let named = approvers.users().is_empty() || approvers.users().contains(&identity.user);
        let confirms = approvers.includes_caller() || wait.kind() == WaitKind::Credential;
        (own && confirms)
            || (identity.has(Role::Approver)
                && identity.reaches(call.principal().tenant())
                && named)
    }

    /// Records an approval or a denial, as the identity's. Without `wait` it is for the current one.
    pub(crate) async fn decide(
        &self,
        id: CallId,
        wait: Option<WaitId>,
        verdict: Answer,
    ) -> Result<CallRecord, ApiError> {
        let call = self.call(id).await?;
        let mut waits = call.answers().filter_map(Answered::wait).chain(call.waiting());
        let Some(asked) = waits.rfind(|asked| wait.is_none_or(|wait| wait == asked.id())) else {
            return Err(match wait {
                Some(wait) => callsign::ledger::AnswerError::UnknownWait(wait),
                None => callsign::ledger::AnswerError::NotWaiting(call.state()),
            }
            .into());
        };
        if !self.may_decide(&call, asked) {
            self.identity.require(Role::Approver)?;
            return Err(callsign::ledger::AnswerError::NotAllowed(
                asked.approvers().users().to_vec(),
            )
            .into());
        }
        // The verdict goes to the wait that was checked, whatever the call does meanwhile.
        self.record((id, asked.id()), verdict).await
    }

    /// Supplies a deferred call's result, or settles an unknown outcome. That takes an approver,
    /// unless the tool lives in the caller.
    pub(crate) async fn complete(
        &self,
        id: CallId,
        wait: Option<WaitId>,
        result: Result<Output, Output>,
    ) -> Result<CallRecord, ApiError> {
        let call = self.call(id).await?;
        if !self.identity.has(Role::Approver) {
            let own_tool = self.is_client_tool(&call).await?;
            self.identity.require(if own_tool { Role::Caller } else { Role::Approver })?;
        }
        let target = wait.map_or(AnswerTarget::from(id), |wait| (id, wait).into());
        self.record(target, result.map_or_else(Answer::error, Answer::result)).await
    }

    async fn is_client_tool(&self, call: &CallRecord) -> Result<bool, ApiError> {
        let entries = self.app.ledger().store().load(call.run_id(), 0).await?;
        let Some(Event::RunStarted(start)) = entries.first().map(|entry| &*entry.event) else {
            return Ok(false);
        };
        Ok(call.parent_call_id().is_none()
            && start.client_tools.iter().any(|tool| tool.qualified_name() == call.tool()))
    }

    async fn record(
        &self,
        target: impl Into<AnswerTarget>,
        answer: Answer,
    ) -> Result<CallRecord, ApiError> {
        Ok(self.app.ledger().answer(target, answer.by(&self.identity.user)).await?)
    }

    /// Approves, for a time, later calls like this one. It does not answer the call itself.
    pub(crate) async fn grant(&self, like: CallId, lasting: Duration) -> Result<Grant, ApiError> {
        let call = self.call(like).await?;
        self.identity.require(Role::Approver)?;
        Ok(self.app.ledger().grant(&call, lasting, Some(&self.identity.user)).await?)
    }

    pub(crate) async fn grants(&self) -> Result<Vec<Grant>, ApiError> {
        let mut grants = self.app.ledger().grants().await?;
        grants.retain(|grant| self.identity.sees(grant.principal()));
        Ok(grants)
    }

    pub(crate) async fn revoke(&self, id: CallId) -> Result<Grant, ApiError> {
        let missing = || ApiError::not_found("grant", id);
        self.grants().await?.iter().find(|grant| grant.id() == id).ok_or_else(missing)?;
        self.identity.require(Role::Approver)?;
        self.app.ledger().revoke(id).await?.ok_or_else(missing)
    }
}
