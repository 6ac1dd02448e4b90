//! Finds the job that a request belongs to.

use std::collections::HashMap;
use std::sync::Arc;

use callsign::{CallId, Json, Principal};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::Shared;
use super::attend::Attendance;
use super::exchange::Exchange;
use super::job::Job;
use crate::rpc::{Object, Outcome, RpcError};

/// The most calls and requests that one principal may have under way, waiting or uncollected.
const MAX_JOBS: usize = 10_000;
/// To this depth the order of keys does not tell two requests apart.
const SORTED_DEPTH: usize = 8;

/// A digest of who asks, for what, and with which arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Key([u8; 32]);

impl Key {
    pub(super) fn of<const N: usize>(
        principal: &Principal,
        names: [&str; N],
        arguments: &Json,
    ) -> Self {
        /// No text holds the byte that begins one here, or those that end it.
        fn feed_text(digest: &mut Sha256, text: Option<&str>) {
            digest.update([0xfd]);
            digest.update(text.unwrap_or_default());
            digest.update([0xfe + u8::from(text.is_some())]);
        }

        fn feed(digest: &mut Sha256, value: &Json, depth: usize) {
            let is_object = depth < SORTED_DEPTH && value.as_str().starts_with('{');
            let Some(object) = is_object.then(|| value.read::<Object>().ok()).flatten() else {
                return digest.update(value.as_str());
            };
            let mut entries: Vec<_> = object.iter().collect();
            entries.sort_unstable_by_key(|&(key, _)| key);
            digest.update("{");
            for (key, value) in entries {
                feed_text(digest, Some(key));
                feed(digest, value, depth + 1);
            }
            digest.update("}");
        }

        let mut digest = Sha256::new_with_prefix(N.to_le_bytes());
        for text in [principal.tenant(), principal.user()].into_iter().chain(names.map(Some)) {
            feed_text(&mut digest, text);
        }
        feed(&mut digest, arguments, 0);
        Self(digest.finalize().into())
    }
}

#[derive(Default)]
pub(super) struct Jobs(Mutex<Index>);

#[derive(Default)]
struct Index {
    /// Oldest first.
    by_key: HashMap<Key, Vec<Arc<Job>>>,
    by_call: HashMap<CallId, Arc<Job>>,
    counts: HashMap<Principal, usize>,
}

impl Jobs {
    /// Lists a new job, with the request that began it attached.
    pub(super) fn start<'a>(
        &self,
        job: &Arc<Job>,
        exchange: &'a Exchange,
    ) -> Result<Attendance<'a>, RpcError> {
        if self.0.lock().counts.get(&job.principal) >= Some(&MAX_JOBS) {
            return Err(RpcError::internal(format_args!(
                "over the limit of {MAX_JOBS} unfinished calls"
            )));
        }
        let attendance = Attendance::new(job.clone(), exchange);
        self.add(job);
        Ok(attendance)
    }

    pub(super) fn add(&self, job: &Arc<Job>) {
        let mut index = self.0.lock();
        *index.counts.entry(job.principal.clone()).or_default() += 1;
        if let Some(key) = job.key {
            index.by_key.entry(key).or_default().push(job.clone());
        }
    }

    /// Makes a job the one for a call, unless the call has one.
    pub(super) fn claim(&self, call: CallId, job: &Arc<Job>) -> Arc<Job> {
        self.0.lock().by_call.entry(call).or_insert_with(|| job.clone()).clone()
    }

    fn remove(&self, job: &Arc<Job>) {
        let call = job.state.borrow().call.as_ref().map(callsign::CallRecord::id);
        let Index { by_key, by_call, counts } = &mut *self.0.lock();
        if let Some(key) = &job.key
            && let Some(alike) = by_key.get_mut(key)
        {
            alike.retain(|other| !Arc::ptr_eq(other, job));
            if alike.is_empty() {
                by_key.remove(key);
            }
        }
        if let Some(call) =
            call.filter(|call| by_call.get(call).is_some_and(|known| Arc::ptr_eq(known, job)))
        {
            by_call.remove(&call);
        }
        match counts.get_mut(&job.principal) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = counts.remove(&job.principal),
        }
    }

    pub(super) fn of_call(&self, call: CallId) -> Option<Arc<Job>> {
        self.0.lock().by_call.get(&call).cloned()
    }

    pub(super) fn of_principal(&self, principal: &Principal) -> Vec<Arc<Job>> {
        self.0.lock().by_call.values().filter(|job| job.principal == *principal).cloned().collect()
    }

    /// Attaches a request to the earlier call of which it is a retry: one that looks the same, has
    /// no request attached, and whose outcome nobody has had. So two calls on purpose stay two.
    pub(super) fn join<'a>(
        &self,
        key: Key,
        exact: Option<Key>,
        provider_id: Option<&str>,
        exchange: &'a Exchange,
    ) -> Option<Attendance<'a>> {
        let is_same_call = exchange.calling_call().is_some();
        let index = self.0.lock();
        let job = index.by_key.get(&key)?.iter().find(|job| {
            let differs = job
                .provider_call_id
                .as_deref()
                .zip(provider_id)
                .is_some_and(|(old, new)| old != new);
            let is_free = !job.state.borrow().is_delivered && !job.is_attended();
            // A client that has been sent for input is still attached, in a way, unless the call waits.
            let is_away = !job.has_waited() && job.seats.lock().ticket.is_some();
            match is_same_call {
                true => job.exact.get().zip(exact).is_none_or(|(old, new)| *old == new),
                false => is_free && !is_away && !differs && !job.cancellation.is_cancelled(),
            }
        })?;
        Some(Attendance::new(job.clone(), exchange))
    }

    /// Attaches a request that comes back with input. Its state is a one-use ticket, good only for
    /// the same principal, method and arguments.
    pub(super) fn resume<'a>(
        &self,
        key: Key,
        exchange: &'a Exchange,
    ) -> Result<Attendance<'a>, RpcError> {
        let index = self.0.lock();
        let redeem = |job: &&Arc<Job>| {
            job.seats
                .lock()
                .ticket
                .take_if(|ticket| exchange.request_state.as_ref() == Some(ticket))
                .is_some()
        };
        let job = index.by_key.get(&key).into_iter().flatten().find(redeem);
        let stale = || {
            RpcError::invalid_params(
                "`requestState` is unknown, used, expired, or for another request",
            )
        };
        Ok(Attendance::new(job.ok_or_else(stale)?.clone(), exchange))
    }
}

impl Shared {
    /// Does a job's work in a task of its own, and keeps the outcome for a client to collect.
    pub(super) fn work(
        self: &Arc<Self>,
        job: Arc<Job>,
        work: impl Future<Output = Outcome> + Send + 'static,
    ) {
        // Spawning copies a future several times, and this one is large.
        let (shared, work) = (self.clone(), Box::pin(work));
        self.tasks.spawn(async move {
            let mut changes = job.state.subscribe();
            let minding = async {
                tokio::select! {
                    () = shared.abandoned.cancelled() => {}
                    () = shared.deserted(&job) => {}
                }
                job.cancellation.cancel();
                std::future::pending().await
            };
            let outcome = tokio::select! {
                biased;
                outcome = work => outcome,
                never = minding => never,
            };
            job.state.send_modify(|state| state.outcome = Some(outcome));
            // The answer goes out first, and then there is seldom anything to wait for.
            tokio::task::yield_now().await;
            tokio::select! {
                biased;
                _ = changes.wait_for(|state| state.is_delivered) => {}
                () = job.cancellation.cancelled() => {}
                () = shared.closing.cancelled() => {}
                () = tokio::time::sleep(shared.config.expiry()) => {}
            }
            shared.jobs.remove(&job);
        });
    }

    /// Ends when a server has waited too long for a client that was sent for input.
    async fn deserted(&self, job: &Job) {
        let is_asking =
            |state: &super::job::State| state.questions.iter().any(|question| !question.is_own);
        let mut changes = job.state.subscribe();
        loop {
            _ = changes.wait_for(is_asking).await;
            if tokio::time::timeout(
                self.config.expiry(),
                changes.wait_for(|state| !is_asking(state)),
            )
            .await
            .is_err()
            {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_ignores_the_order_of_fields_and_nothing_else() {
        let key =
            |user, name, text: &str| Key::of(&Principal::new(user), [name], &text.parse().unwrap());
        let first = key("ada", "t", r#"{"a":{"x":1,"y":9007199254740993},"b":2}"#);
        assert_eq!(first, key("ada", "t", r#"{"b":2,"a":{"y":9007199254740993,"x":1}}"#));
        assert_ne!(first, key("ada", "t", r#"{"a":{"x":1,"y":9007199254740992},"b":2}"#));
        assert_ne!(first, key("ada", "t", r#"{"a":{"x":1},"y":9007199254740993,"b":2}"#));
        assert_ne!(first, key("bob", "t", r#"{"a":{"x":1,"y":9007199254740993},"b":2}"#));
        assert_ne!(first, key("ada", "u", r#"{"a":{"x":1,"y":9007199254740993},"b":2}"#));
    }
}
