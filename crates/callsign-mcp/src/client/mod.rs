//! MCP servers as tools.

mod config;
mod connection;
mod fault;
mod front;
mod handshake;
mod kept;
mod link;
mod span;
mod switchboard;
mod task;
mod tool;
mod transport;
mod upstream;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use callsign::internal::CredentialNeeded;
use callsign::{AnyTool, BoxError, Context, Principal, Toolset};
use parking_lot::Mutex;

pub use self::config::{ConfigError, Protocol, ServerConfig};
use self::connection::Pages;
pub(crate) use self::connection::{Connection, Request};
pub(crate) use self::fault::Fault;
pub(crate) use self::front::{Hello, Observer};
use self::kept::Kept;
pub(crate) use self::link::{Link, Watch};
pub(crate) use self::switchboard::{Listener, nobody_to_ask};
pub use self::task::CollectError;
pub(crate) use self::task::Task;
pub(crate) use self::tool::Relay;
pub(crate) use self::upstream::Upstream;
use crate::rpc::Object;

/// How long a list of tools is believed, since not every server tells of changes.
const LIST_AGE: Duration = Duration::from_secs(60);
/// How long to wait for a new list when there is an old one.
const RELIST_TIME: Duration = Duration::from_secs(2);

/// An MCP server, whose tools are a [`Toolset`]. Rules know them as `name.tool`.
///
/// It connects when it is first used, and again after the server has gone away. Clones share the
/// connections. A child process ends with the last clone and the last tool, or with this process.
#[derive(Clone)]
pub struct McpServer {
    pub(crate) upstream: Arc<Upstream>,
    lists: Arc<Mutex<HashMap<Option<Principal>, KeptList>>>,
}

type KeptList = Arc<Kept<Arc<List>>>;

struct List {
    tools: Vec<AnyTool>,
    meta: Object,
    /// That of the connection when the list was asked for.
    edition: u64,
    asked: Instant,
}

impl McpServer {
    /// Checks the settings. Nothing is launched or reached yet.
    pub fn new(name: impl AsRef<str>, config: ServerConfig) -> Result<Self, ConfigError> {
        let name = name.as_ref();
        if name.is_empty()
            || !name.chars().all(|letter| letter.is_alphanumeric() || "-_".contains(letter))
        {
            return Err(ConfigError::Name(name.to_owned()));
        }
        config.0.check()?;
        Ok(Self { upstream: Arc::new(Upstream::new(name, config.0)), lists: Arc::default() })
    }

    /// The name that it was given.
    pub fn name(&self) -> &str {
        &self.upstream.name
    }

    /// Ends the child process or the HTTP sessions, and waits briefly for that. Calls under way
    /// end as `unknown`. Any later use connects again.
    pub async fn close(&self) {
        self.upstream.close().await;
    }

    /// Whether the call is of one of this server's tools.
    pub(crate) fn has(&self, call: &callsign::CallRecord) -> bool {
        call.tool().strip_prefix(self.name()).is_some_and(|rest| rest.starts_with('.'))
    }

    fn kept_list(&self, context: &Context) -> KeptList {
        let (mut lists, user) = (self.lists.lock(), self.upstream.user(context));
        if !lists.contains_key(&user) {
            let is_recent = |list: Arc<List>| list.asked.elapsed() < upstream::IDLE_TIME;
            lists.retain(|_, kept| {
                Arc::strong_count(kept) > 1 || kept.last().is_some_and(is_recent)
            });
        }
        lists.entry(user).or_default().clone()
    }

    /// The principal's tools, from a list that was asked for at most `age` ago.
    pub(crate) async fn list(
        &self,
        context: &Context,
        age: Duration,
    ) -> Result<Vec<AnyTool>, Fault> {
        let kept = self.kept_list(context);
        let token = self.upstream.token(context).await?;
        let mut list =
            self.fetch(&kept, self.upstream.link_with(context, token.as_ref()), age).await;
        if let (Err(Fault::Unauthorized), Some(token), Some(audience)) =
            (&list, token, &self.upstream.settings.credential)
        {
            context.credential_refused(audience, &token).await;
            list = self.fetch(&kept, self.upstream.link(context).await?, age).await;
        }
        let list = match list {
            // A user whose token has lapsed keeps their tools, so that a call can wait for a new one.
            Err(Fault::Unauthorized) => kept.last().ok_or(Fault::Unauthorized),
            other => other,
        };
        Ok(list?.tools.clone())
    }

    /// The `_meta` of the principal's latest list of tools, if it had any.
    pub(crate) fn list_meta(&self, context: &Context) -> Option<Object> {
        Some(self.kept_list(context).last()?.meta.clone()).filter(|meta| !meta.is_empty())
    }

    async fn fetch(
        &self,
        kept: &KeptList,
        link: Arc<Link>,
        age: Duration,
    ) -> Result<Arc<List>, Fault> {
        let edition = link.connection().await?.board.edition();
        let patience =
            if kept.last().is_some() { RELIST_TIME } else { self.upstream.settings.startup_time() };
        let is_good = |list: &Arc<List>| list.edition == edition && list.asked.elapsed() < age;
        let ask = || {
            let upstream = self.upstream.clone();
            async move {
                match List::ask(&upstream, &link).await {
                    Err(Fault::Unsent(_) | Fault::Lost(_)) => List::ask(&upstream, &link).await,
                    list => list,
                }
            }
        };
        match kept.get(patience, is_good, ask).await {
            Err(busy @ Fault::Refused(_)) => kept.last().ok_or(busy),
            list => list,
        }
    }
}

impl List {
    async fn ask(upstream: &Arc<Upstream>, link: &Link) -> Result<Arc<Self>, Fault> {
        let connection = link.connection().await?;
        let (edition, asked) = (connection.board.edition(), Instant::now());
        let Pages { items, meta } = match connection.list("tools/list", "tools").await {
            Err(Fault::Answered(_))
                if !connection.welcome().object("capabilities").has("tools") =>
            {
                Pages::default()
            }
            listed => listed?,
        };
        Ok(Arc::new(Self { tools: tool::from_list(upstream, items), meta, edition, asked }))
    }
}

impl Toolset for McpServer {
    async fn tools(&self, context: &Context) -> Result<Vec<AnyTool>, BoxError> {
        self.list(context, LIST_AGE).await.map_err(|fault| {
            let message = context.scrub(&self.upstream.unavailable(&fault));
            match (fault, self.upstream.settings.credential.clone()) {
                (Fault::Unauthorized, Some(audience)) => {
                    CredentialNeeded { audience, message }.into()
                }
                _ => message.into(),
            }
        })
    }
}

impl fmt::Debug for McpServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("McpServer").field(&self.name()).finish()
    }
}

/// What a server said, less the secrets that it was given.
pub(crate) fn scrubbed(context: &Context, fields: Object) -> Object {
    let text = fields.to_string();
    match context.scrub(&text) {
        clean if clean == text => fields,
        // A secret that stood outside a string leaves no JSON behind, and then nothing is passed on.
        clean => serde_json::from_str(&clean).unwrap_or_default(),
    }
}
