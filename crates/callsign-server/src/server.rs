//! Starts and stops a server.

use std::fmt;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use callsign::ledger::LedgerError;
use callsign::{Cancellation, Runtime, Secret};
use tokio::net::TcpListener;

use crate::app::{App, Shared};
use crate::auth::oidc::{self, Oidc};
use crate::auth::{Digest, Signer, random_token};
use crate::{ServerConfig, inbox};

/// A server could not start, or could not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServeError {
    /// The settings cannot work, for this reason.
    #[error("{0}")]
    Config(String),
    /// The address could not be listened on.
    #[error("cannot listen on {0}")]
    Listen(SocketAddr, #[source] std::io::Error),
    /// The ledger failed.
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

/// Builds a [`Server`].
#[derive(Debug)]
#[must_use]
pub struct ServerBuilder {
    runtime: Runtime,
    config: ServerConfig,
    token: Option<Secret>,
    signing_key: Option<Secret>,
    pub(crate) inbox: inbox::Inbox,
}

impl ServerBuilder {
    /// Sets the settings.
    pub fn config(self, config: ServerConfig) -> Self {
        Self { config, ..self }
    }

    /// Sets the admin token. The default is a [new one](Server::generated_token) at each start.
    pub fn token(self, token: impl Into<Secret>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// Sets the key that signs addresses and forms. The default is one that the ledger keeps.
    pub fn signing_key(self, key: impl Into<Secret>) -> Self {
        Self { signing_key: Some(key.into()), ..self }
    }

    /// Checks the settings and takes the address. Requests wait until [`Server::serve`].
    pub async fn bind(self) -> Result<Server, ServeError> {
        let Self { runtime, config, token, signing_key, inbox } = self;
        let refused = |error| ServeError::Listen(config.listen, error);
        let listener = TcpListener::bind(config.listen).await.map_err(refused)?;
        let address = listener.local_addr().map_err(refused)?;
        let url =
            config.public_url.clone().map_or_else(|| format!("http://{address}"), |url| url.0);
        let generated = token.is_none();
        let token = token.unwrap_or_else(|| random_token().into());
        let app = Arc::new(Shared {
            token: Digest::of(token.expose()),
            signer: Signer::open(runtime.ledger(), signing_key).await?,
            oidc: config.oidc.as_ref().map(|oidc| Oidc::new(oidc, &url)).transpose()?,
            closing: Cancellation::new(),
            runtime,
            config,
            url,
            inbox,
        });
        Ok(Server { app, listener, address, generated_token: generated.then_some(token) })
    }
}

/// A server that has its address.
pub struct Server {
    app: App,
    listener: TcpListener,
    address: SocketAddr,
    generated_token: Option<Secret>,
}

impl Server {
    /// Begins a server for a runtime's agents and ledger.
    pub fn builder(runtime: Runtime) -> ServerBuilder {
        let (config, inbox) = Default::default();
        ServerBuilder { runtime, config, token: None, signing_key: None, inbox }
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The origin at which it is reached: `public_url`, or else its address.
    pub fn url(&self) -> &str {
        &self.app.url
    }

    /// The admin token, if none was given and so one was made.
    pub fn generated_token(&self) -> Option<&Secret> {
        self.generated_token.as_ref()
    }

    /// A link that signs the operator in to the inbox.
    pub async fn sign_in_link(&self) -> Result<String, LedgerError> {
        inbox::sign_in_link(&self.app).await
    }

    /// Serves until `shutdown` completes, and then lets running calls finish.
    pub async fn serve(
        self,
        shutdown: impl Future<Output = ()> + Send + 'static,
    ) -> Result<(), ServeError> {
        let Self { app, listener, address, .. } = self;
        let routes = Router::new().merge(oidc::routes()).merge(inbox::routes(&app));
        let closing = app.closing.clone();
        let served = axum::serve(listener, routes.with_state(app.clone())).with_graceful_shutdown(
            async move {
                shutdown.await;
                closing.cancel();
            },
        );
        served.await.map_err(|error| ServeError::Listen(address, error))?;
        app.runtime.shutdown().await;
        Ok(())
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("address", &self.address).finish_non_exhaustive()
    }
}
