//! Opens a connection in whichever era the server speaks.

use std::sync::Arc;
use std::time::Duration;

use callsign::Secret;

use super::connection::Owner;
use super::front::{Audience, Hello};
use super::transport::{Target, Transport};
use super::{Connection, Fault, Protocol, Request};
use crate::protocol::{LEGACY, LISTS, MODERN, meta, method};
use crate::rpc::Object;

/// Some legacy servers ignore a request that they do not know. One that was only slow to start
/// loses nothing by this limit: the probe is made again if `initialize` fails.
const PROBE_TIME: Duration = Duration::from_secs(3);
const RELISTEN_PAUSE: Duration = Duration::from_secs(1);

/// All that it takes to open one user's connection.
pub(super) struct Dialer {
    pub(super) target: Arc<Target>,
    pub(super) protocol: Protocol,
    pub(super) token: Option<Secret>,
    pub(super) audience: Audience,
}

impl Dialer {
    fn open(&self, hello: &Hello) -> Result<Connection, Fault> {
        let (transport, board) =
            Transport::open(&self.target, self.token.clone(), self.audience.clone())?;
        let (transport, hello) = (Arc::new(transport), hello.clone());
        let owner = Some(Arc::new(Owner(board.clone())));
        Ok(Connection {
            transport,
            board,
            hello,
            is_modern: false,
            welcome: Object::new(),
            _owner: owner,
        })
    }

    pub(super) async fn connect(&self, hello: Hello) -> Result<Arc<Connection>, Fault> {
        let mut connection = self.open(&hello)?;
        let mut is_open = false;
        if self.protocol == Protocol::Auto && !hello.legacy_first {
            match tokio::time::timeout(PROBE_TIME, connection.discover()).await {
                Ok(Ok(())) => is_open = true,
                Ok(Err(Fault::Unauthorized)) => return Err(Fault::Unauthorized),
                // Some legacy servers exit on a first message that is not `initialize`.
                _ if !connection.is_open() => connection = self.open(&hello)?,
                _ => {}
            }
        }
        match self.protocol {
            _ if is_open => {}
            Protocol::Modern => connection.discover().await?,
            Protocol::Legacy => connection.initialize().await?,
            Protocol::Auto => match connection.initialize().await {
                Err(fault @ (Fault::Answered(_) | Fault::Refused(_))) => {
                    connection.discover().await.or(Err(fault))?
                }
                outcome => outcome?,
            },
        }
        connection.welcome = connection.board.scrubbed(std::mem::take(&mut connection.welcome));
        let connection = Arc::new(connection);
        connection.watch_lists();
        Ok(connection)
    }
}

impl Connection {
    async fn discover(&mut self) -> Result<(), Fault> {
        self.is_modern = true;
        self.transport.as_http().inspect(|http| http.forget_session());
        let mut result =
            self.exchange(&Request::new("server/discover", Object::new()), Object::new()).await?;
        let versions: Vec<String> = result.take("supportedVersions").unwrap_or_default();
        if !versions.iter().any(|version| version == MODERN) {
            return Err(Fault::Refused(format!("it speaks MCP {versions:?}, not {MODERN}")));
        }
        let info = result.edit("_meta", |fields| fields.remove(meta::SERVER_INFO));
        for key in ["resultType", "ttlMs", "cacheScope"] {
            result.remove(key);
        }
        self.welcome = result.with("protocolVersion", MODERN).with_some("serverInfo", info);
        Ok(())
    }

    async fn initialize(&mut self) -> Result<(), Fault> {
        self.is_modern = false;
        self.transport.as_http().inspect(|http| http.forget_session());
        let params = Object::new()
            .with("protocolVersion", self.hello.legacy_version.as_str())
            .with("capabilities", self.hello.capabilities.clone())
            .with("clientInfo", self.hello.info.clone());
        let welcome = self.request(&Request::new("initialize", params)).await?;
        let version = welcome.text("protocolVersion").unwrap_or_default();
        let version = (LEGACY.into_iter().find(|known| *known == version)).ok_or_else(|| {
            Fault::Refused(format!("it speaks MCP {version:?}, which Callsign does not"))
        })?;
        self.transport.as_http().inspect(|http| http.set_version(version));
        self.welcome = welcome;
        self.notify("notifications/initialized", Object::new()).await
    }

    /// Asks to be told of changes. Over legacy stdio that takes no asking.
    fn watch_lists(&self) {
        if self.is_modern {
            let capabilities = self.welcome.object("capabilities");
            let lists =
                LISTS.iter().filter(|(list, _)| capabilities.object(list).is_true("listChanged"));
            let filter: Object = lists.map(|(_, key)| ((*key).to_owned(), true.into())).collect();
            if !filter.is_empty() {
                tokio::spawn(self.listen(filter));
            }
        } else if let Some(http) = self.transport.as_http() {
            tokio::spawn(
                self.board.ended().clone().run_until_cancelled_owned(http.clone().listen()),
            );
        }
    }

    /// Keeps a modern subscription open for as long as the future and the connection live.
    pub(super) fn listen(&self, filter: Object) -> impl Future<Output = ()> + Send + use<> {
        let channel = Self { _owner: None, ..self.clone() };
        let request = Request::new(method::LISTEN, Object::new().with("notifications", filter));
        async move {
            let listening = async {
                while let Ok(_) | Err(Fault::Lost(_)) = channel.request(&request).await {
                    tokio::time::sleep(RELISTEN_PAUSE).await;
                }
            };
            channel.board.ended().run_until_cancelled(listening).await;
        }
    }
}
