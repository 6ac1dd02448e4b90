//! The sessions of legacy clients. Calls belong to the ledger, so losing a session loses no call.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use callsign::Context;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;

use super::{Refusal, checks};
use crate::gateway::job::random_token;
use crate::gateway::peer::Peer;
use crate::headers::SESSION;

/// Past this many, a principal's new session ends the one that was used longest ago.
const MAX_PER_PRINCIPAL: usize = 1024;
const IDLE_TIME: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
pub(super) struct Sessions(Mutex<HashMap<String, Session>>);

struct Session {
    peer: Arc<Peer>,
    used: Instant,
}

impl Drop for Session {
    fn drop(&mut self) {
        self.peer.hang_up();
        self.peer.subscriber.set_outlet(None);
    }
}

impl Sessions {
    pub(super) fn open(&self, peer: Arc<Peer>) -> String {
        let mut sessions = self.0.lock();
        sessions.retain(|_, session| {
            session.used.elapsed() < IDLE_TIME || session.peer.subscriber.is_connected()
        });
        let own = || {
            sessions.iter().filter(|(_, session)| {
                session.peer.subscriber.principal == peer.subscriber.principal
            })
        };
        if own().count() >= MAX_PER_PRINCIPAL
            && let Some(oldest) =
                own().min_by_key(|(_, session)| session.used).map(|(id, _)| id.clone())
        {
            sessions.remove(&oldest);
        }
        let id = random_token();
        sessions.insert(id.clone(), Session { peer, used: Instant::now() });
        id
    }

    /// The session that the request names. Another principal's is as good as none.
    pub(super) fn get(&self, headers: &HeaderMap, context: &Context) -> Result<Arc<Peer>, Refusal> {
        let missing = || {
            Refusal::new(
                StatusCode::BAD_REQUEST,
                "send `initialize` first, and then its Mcp-Session-Id",
            )
        };
        let mut sessions = self.0.lock();
        let session = (sessions.get_mut(checks::text(headers, SESSION).ok_or_else(missing)?))
            .filter(|session| session.peer.subscriber.principal == *context.principal())
            .ok_or_else(|| {
                Refusal::new(
                    StatusCode::NOT_FOUND,
                    "the session has ended: send `initialize` again",
                )
            })?;
        session.used = Instant::now();
        Ok(session.peer.clone())
    }

    pub(super) fn end(&self, headers: &HeaderMap, context: &Context) -> Result<(), Refusal> {
        self.get(headers, context)?;
        checks::text(headers, SESSION).map(|id| self.0.lock().remove(id));
        Ok(())
    }
}
