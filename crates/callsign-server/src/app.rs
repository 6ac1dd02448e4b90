//! What every request and background task shares.

use std::sync::Arc;

use callsign::{CallId, Cancellation, Ledger, Runtime};

use crate::auth::oidc::Oidc;
use crate::auth::{Digest, Signer};
use crate::{ServerConfig, inbox};

/// The state of every route.
pub(crate) type App = Arc<Shared>;

pub(crate) struct Shared {
    pub(crate) runtime: Runtime,
    pub(crate) config: ServerConfig,
    /// The origin at which people and clients reach the server.
    pub(crate) url: String,
    /// Of the admin token.
    pub(crate) token: Digest,
    pub(crate) signer: Signer,
    pub(crate) oidc: Option<Oidc>,
    pub(crate) inbox: inbox::Inbox,
    /// Signalled when shutdown begins. A response that has no end of its own must end on it.
    pub(crate) closing: Cancellation,
}

impl Shared {
    /// The whole ledger. Serve a request through [`Access`](crate::access::Access) instead.
    pub(crate) fn ledger(&self) -> &Ledger {
        self.runtime.ledger()
    }

    /// The page where a call's user connects the account that the call waits for.
    pub(crate) fn connect_url(&self, call: CallId) -> String {
        format!("{}/connect/{call}", self.url)
    }
}
