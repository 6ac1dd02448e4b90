//! What a gateway that stands in front of a server changes about its connections.

use std::sync::{Arc, Weak};

use callsign::{Context, Json, Principal};
use parking_lot::RwLock;

use super::Listener;
use crate::protocol::{self, LEGACY};
use crate::rpc::Object;

/// How we introduce ourselves to a server.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Hello {
    /// Whether to try `initialize` before `server/discover`.
    pub(crate) legacy_first: bool,
    pub(crate) legacy_version: String,
    pub(crate) capabilities: Object,
    pub(crate) info: Json,
}

impl Default for Hello {
    fn default() -> Self {
        let (legacy_version, info) = (LEGACY[0].to_owned(), protocol::implementation());
        Self { legacy_first: false, legacy_version, capabilities: Object::new(), info }
    }
}

/// Hears of changes to lists and resources.
pub(crate) trait Observer: Send + Sync {
    /// `principal` is whose connection it came on, unless all share one.
    fn announce(&self, server: &str, principal: Option<&Principal>, method: &str, params: &Object);
}

#[derive(Default)]
pub(super) struct Front {
    pub(super) hello: Hello,
    pub(super) only_client: Option<Weak<dyn Listener>>,
    /// The parameters of that client's last `logging/setLevel`, which each new connection repeats.
    pub(super) log_level: Option<Object>,
    pub(super) observers: Vec<Weak<dyn Observer>>,
}

/// Those whom one connection tells of what no request asked for.
#[derive(Clone)]
pub(super) struct Audience {
    pub(super) server: Arc<str>,
    pub(super) principal: Option<Principal>,
    pub(super) front: Arc<RwLock<Front>>,
    /// Knows the secrets that the connection gives the server, and nothing else.
    pub(super) scrubber: Context,
}

impl Audience {
    pub(super) fn server(&self) -> &str {
        &self.server
    }

    /// The gateway's client, if it has just one, and whether that is a legacy one.
    pub(super) fn only_client(&self) -> (Option<Arc<dyn Listener>>, bool) {
        let front = self.front.read();
        (front.only_client.as_ref().and_then(Weak::upgrade), front.hello.legacy_first)
    }

    pub(super) fn scrubbed(&self, fields: Object) -> Object {
        super::scrubbed(&self.scrubber, fields)
    }

    pub(super) fn announce(&self, method: &str, params: &Object) {
        let observers: Vec<_> =
            self.front.read().observers.iter().filter_map(Weak::upgrade).collect();
        for observer in observers {
            observer.announce(&self.server, self.principal.as_ref(), method, params);
        }
    }
}
