//! A server and every user's link to it.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use callsign::internal::error_chain;
use callsign::{Context, Principal, Secret};
use parking_lot::{Mutex, RwLock};
use sha2::{Digest, Sha256};

use super::config::Settings;
use super::front::{Audience, Front};
use super::handshake::Dialer;
use super::transport::{Endpoint, Target};
use super::{Fault, Hello, Link, Listener, Observer};
use crate::rpc::Object;

/// How long a user's session and list of tools are kept without use.
pub(super) const IDLE_TIME: Duration = Duration::from_secs(600);

/// Whose link it is, and a digest of the token that it carries.
type Key = (Option<Principal>, Option<[u8; 32]>);

pub(crate) struct Upstream {
    pub(crate) name: Arc<str>,
    pub(crate) settings: Settings,
    /// The host and port of its URL.
    pub(super) address: Option<(String, u16)>,
    secrets: Vec<Secret>,
    target: Arc<Target>,
    front: Arc<RwLock<Front>>,
    links: Mutex<HashMap<Key, (Arc<Link>, Instant)>>,
}

impl Upstream {
    pub(super) fn new(name: &str, settings: Settings) -> Self {
        let target = Arc::new(match settings.url {
            Some(_) => Target::Url(Arc::new(Endpoint::new(settings.clone()))),
            None => Target::Command(Box::new(settings.clone())),
        });
        let secrets = settings.secrets();
        let url = settings.url.as_deref().and_then(|url| reqwest::Url::parse(url).ok());
        let address =
            url.and_then(|url| Some((url.host_str()?.to_owned(), url.port_or_known_default()?)));
        Self {
            name: name.into(),
            settings,
            address,
            secrets,
            target,
            front: Arc::default(),
            links: Mutex::default(),
        }
    }

    /// Whose link the context uses. A child process is one for all; over HTTP nothing is shared.
    pub(crate) fn user(&self, context: &Context) -> Option<Principal> {
        self.settings.url.is_some().then(|| context.principal().clone())
    }

    /// The link of the context's principal, with that principal's credential if there is one.
    pub(crate) async fn link(&self, context: &Context) -> Result<Arc<Link>, Fault> {
        Ok(self.link_with(context, self.token(context).await?.as_ref()))
    }

    pub(super) async fn token(&self, context: &Context) -> Result<Option<Secret>, Fault> {
        let Some(audience) = &self.settings.credential else { return Ok(None) };
        let token = context.credential(audience).await;
        token.map_err(|error| {
            Fault::Refused(format!(
                "cannot get the credential {audience:?}: {}",
                error_chain(&*error)
            ))
        })
    }

    /// A session never sees two tokens, so nothing that one token did is there for another.
    pub(super) fn link_with(&self, context: &Context, token: Option<&Secret>) -> Arc<Link> {
        self.secrets.iter().for_each(|secret| context.protect(secret));
        let key = (self.user(context), token.map(|token| Sha256::digest(token.expose()).into()));
        let mut links = self.links.lock();
        if let Some((link, used)) = links.get_mut(&key) {
            *used = Instant::now();
            return link.clone();
        }
        links.retain(|_, (link, used)| used.elapsed() < IDLE_TIME || Arc::strong_count(link) > 1);
        let scrubber = Context::new();
        self.secrets.iter().chain(token).for_each(|secret| scrubber.protect(secret));
        let audience = Audience {
            server: self.name.clone(),
            principal: key.0.clone(),
            front: self.front.clone(),
            scrubber,
        };
        let dialer = Dialer {
            target: self.target.clone(),
            protocol: self.settings.protocol,
            token: token.cloned(),
            audience,
        };
        let link = Arc::new(Link::new(dialer, self.settings.startup_time()));
        links.insert(key, (link.clone(), Instant::now()));
        link
    }

    /// Says that a fault keeps the server from use.
    pub(crate) fn unavailable(&self, fault: &Fault) -> String {
        format!("the MCP server {:?} cannot be used: {fault}", self.name)
    }

    /// Sets how we introduce ourselves, and who gets what the server says unasked. A connection
    /// that was opened with another hello is replaced.
    pub(crate) fn introduce(&self, hello: Hello, only_client: Option<Weak<dyn Listener>>) {
        let mut front = self.front.write();
        front.only_client = only_client;
        if front.hello != hello {
            front.hello = hello;
            drop(front);
            self.links.lock().values().for_each(|(link, _)| _ = link.reset());
        }
    }

    /// Passes the only client's `logging/setLevel` on, to this connection and to any that replaces it.
    pub(crate) async fn set_log_level(&self, context: &Context, params: &Object) {
        let connection = async { self.link(context).await?.connection().await }.await;
        self.front.write().log_level = Some(params.clone());
        if let Ok(connection) = connection {
            connection.set_log_level(params.clone()).await;
        }
    }

    pub(crate) fn observe(&self, observer: Weak<dyn Observer>) {
        self.front.write().observers.push(observer);
    }

    pub(super) async fn close(&self) {
        let connections: Vec<_> =
            self.links.lock().values().filter_map(|(link, _)| link.reset()).collect();
        connections
            .iter()
            .for_each(|connection| connection.board.close("the connection was closed"));
        futures_util::future::join_all(
            connections.iter().map(|connection| connection.transport.ended()),
        )
        .await;
    }
}
