//! Finds whom each message from a server is for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use callsign::{Json, Principal};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Fault;
use super::front::Audience;
use super::transport::Outgoing;
use crate::protocol::{meta, method};
use crate::rpc::{Malformed, Message, Object, Outcome, QUEUE_LENGTH, RpcError};

/// The caller's side of what a server says while it works on a request.
pub(crate) trait Listener: Send + Sync {
    /// Hears a notification. It must not block.
    fn notify(&self, method: &str, params: Object);

    /// Answers a question of the server's, such as an elicitation. Dropping the future withdraws it.
    fn ask(&self, method: String, params: Object) -> BoxFuture<'static, Outcome>;
}

struct Pending {
    reply: oneshot::Sender<Result<Object, Fault>>,
    listener: Option<Arc<dyn Listener>>,
    /// Whom it is for. Our own requests, such as for a list, are for nobody.
    principal: Option<Principal>,
    was_sent: bool,
}

#[derive(Default)]
struct State {
    last_id: u64,
    pending: BTreeMap<u64, Pending>,
    questions: HashMap<Json, CancellationToken>,
    /// Why no more requests may be sent.
    closed: Option<String>,
}

pub(super) struct Switchboard {
    state: Mutex<State>,
    edition: AtomicU64,
    audience: Audience,
    outbox: tokio::sync::mpsc::Sender<Outgoing>,
    ended: CancellationToken,
}

fn new_edition() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed)
}

impl Switchboard {
    pub(super) fn new(
        audience: Audience,
        outbox: tokio::sync::mpsc::Sender<Outgoing>,
    ) -> Arc<Self> {
        let (state, ended) = (Mutex::default(), CancellationToken::new());
        Arc::new(Self { state, edition: new_edition().into(), audience, outbox, ended })
    }

    pub(super) fn server(&self) -> &str {
        self.audience.server()
    }

    /// What the server said, less the secrets that it was given.
    pub(super) fn scrubbed(&self, fields: Object) -> Object {
        self.audience.scrubbed(fields)
    }

    /// A number that no other connection has, and that changes when the server's tools do.
    pub(super) fn edition(&self) -> u64 {
        self.edition.load(Ordering::Relaxed)
    }

    /// Gives a request its id, and the channel on which it will end.
    pub(super) fn open(
        &self,
        listener: Option<Arc<dyn Listener>>,
        principal: Option<Principal>,
    ) -> Result<(u64, oneshot::Receiver<Result<Object, Fault>>), Fault> {
        let mut state = self.state.lock();
        if let Some(cause) = &state.closed {
            return Err(Fault::Unsent(cause.clone()));
        }
        let (reply, replied) = oneshot::channel();
        state.last_id += 1;
        let id = state.last_id;
        state.pending.insert(id, Pending { reply, listener, principal, was_sent: false });
        Ok((id, replied))
    }

    /// Notes that a request is about to leave, unless its caller has given up.
    pub(super) fn depart(&self, id: u64) -> bool {
        self.state.lock().pending.get_mut(&id).map(|pending| pending.was_sent = true).is_some()
    }

    /// Notes that a request did not leave after all.
    pub(super) fn recall(&self, id: u64) {
        self.state.lock().pending.entry(id).and_modify(|pending| pending.was_sent = false);
    }

    pub(super) fn is_pending(&self, id: u64) -> bool {
        self.state.lock().pending.contains_key(&id)
    }

    /// Forgets a request, and tells whether the server may still be working on it.
    pub(super) fn abandon(&self, id: u64) -> bool {
        self.state.lock().pending.remove(&id).is_some_and(|pending| pending.was_sent)
    }

    pub(super) fn settle(&self, id: u64, outcome: Result<Object, Fault>) {
        if let Some(pending) = self.state.lock().pending.remove(&id) {
            _ = pending.reply.send(outcome);
        }
    }

    /// Takes no more requests, and lets those under way end by themselves.
    pub(super) fn retire(&self, cause: &str) {
        self.state.lock().closed.get_or_insert_with(|| cause.to_owned());
    }

    pub(super) fn takes_requests(&self) -> bool {
        !self.ended.is_cancelled() && self.state.lock().closed.is_none()
    }

    /// Takes no more requests, and fails those under way.
    pub(super) fn close(&self, cause: &str) {
        let mut state = self.state.lock();
        state.closed.get_or_insert_with(|| cause.to_owned());
        for pending in std::mem::take(&mut state.pending).into_values() {
            let fault = if pending.was_sent { Fault::Lost } else { Fault::Unsent };
            _ = pending.reply.send(Err(fault(cause.to_owned())));
        }
        self.ended.cancel();
    }

    /// Signalled when the transport is to end.
    pub(super) fn ended(&self) -> &CancellationToken {
        &self.ended
    }

    /// Takes in what the server sent; over HTTP, on the stream of the `related` request.
    pub(super) fn receive(
        self: &Arc<Self>,
        message: Result<Message, Malformed>,
        related: Option<u64>,
    ) {
        match message {
            Ok(Message::Response { id, outcome }) => {
                if let Some(id) = id.read().ok().or(related) {
                    self.settle(id, outcome.map_err(Fault::Answered));
                }
            }
            Ok(Message::Notification { method, params }) => {
                self.notification(&method, self.scrubbed(params), related)
            }
            Ok(Message::Request { id, method, params }) => {
                self.question(id, method, self.scrubbed(params), related)
            }
            Err(Malformed { id, is_response, error }) => {
                // A long answer may give its id last, but if one request is open it can be no other's.
                let only = || {
                    Some(self.state.lock())
                        .filter(|state| state.pending.len() == 1)?
                        .pending
                        .keys()
                        .next()
                        .copied()
                };
                let is_too_large = error == RpcError::too_large();
                match id
                    .read()
                    .ok()
                    .or(related)
                    .or_else(|| is_too_large.then(only).flatten())
                    .filter(|_| is_response)
                {
                    Some(id) => self.settle(
                        id,
                        Err(Fault::Lost(format!("its answer cannot be read: {error}"))),
                    ),
                    None if is_too_large && is_response => {
                        self.close(&format!("an answer cannot be read: {error}"))
                    }
                    None => {
                        tracing::debug!(server = self.server(), "ignored output that is not MCP")
                    }
                }
            }
        }
    }

    fn notification(&self, name: &str, mut params: Object, related: Option<u64>) {
        params.edit("_meta", |fields| fields.remove(meta::SUBSCRIPTION));
        let listener = match name {
            method::PROGRESS => {
                let id = params.read(meta::PROGRESS_TOKEN).unwrap_or_default();
                self.listener(Some(id))
            }
            method::CANCELLED => {
                let question =
                    params.get("requestId").and_then(|id| self.state.lock().questions.remove(id));
                return question.iter().for_each(CancellationToken::cancel);
            }
            "notifications/subscriptions/acknowledged" | "notifications/tasks/status" => return,
            _ if name.ends_with("/list_changed") || name == "notifications/resources/updated" => {
                if name == method::TOOLS_CHANGED {
                    self.edition.store(new_edition(), Ordering::Relaxed);
                }
                return self.audience.announce(name, &params);
            }
            _ => self.listener(related),
        };
        if let Some(listener) = listener {
            listener.notify(name, params);
        }
    }

    /// Who should hear a message. One that names no request goes to the gateway's only client, if
    /// that can hear it at any time; or else to the newest caller, unless it could be another's.
    fn listener(&self, related: Option<u64>) -> Option<Arc<dyn Listener>> {
        let (only_client, is_legacy) = self.audience.only_client();
        let state = self.state.lock();
        match related {
            Some(id) => state.pending.get(&id)?.listener.clone(),
            None if is_legacy && only_client.is_some() => only_client,
            None => {
                let mut callers =
                    state.pending.values().rev().filter(|pending| pending.principal.is_some());
                let Some(newest) = callers.next() else { return only_client };
                callers
                    .all(|other| other.principal == newest.principal)
                    .then(|| newest.listener.clone())?
            }
        }
    }

    fn question(self: &Arc<Self>, id: Json, method: String, params: Object, related: Option<u64>) {
        let withdrawn = self.ended.child_token();
        {
            let mut state = self.state.lock();
            if state.questions.len() >= QUEUE_LENGTH || state.questions.contains_key(&id) {
                return tracing::warn!(
                    server = self.server(),
                    "ignored a repeated question, or one too many"
                );
            }
            state.questions.insert(id.clone(), withdrawn.clone());
        }
        let answer: BoxFuture<'_, Outcome> = match self.listener(related) {
            _ if method == "ping" => Box::pin(async { Ok(Object::new()) }),
            Some(listener) => listener.ask(method, params),
            None => Box::pin(async { Err(nobody_to_ask()) }),
        };
        let board = self.clone();
        tokio::spawn(async move {
            if let Some(outcome) = withdrawn.run_until_cancelled(answer).await {
                let response = Message::Response { id: id.clone(), outcome };
                _ = board.outbox.send(Outgoing::from(response)).await;
            }
            board.state.lock().questions.remove(&id);
        });
    }
}

pub(crate) fn nobody_to_ask() -> RpcError {
    RpcError::new(RpcError::METHOD_NOT_FOUND, "no client that could answer this is attached")
}
