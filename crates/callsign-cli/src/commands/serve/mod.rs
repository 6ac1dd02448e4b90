//! `serve` and `keys`.

mod keys;

use std::io::{IsTerminal, stdout};
use std::net::SocketAddr;

use callsign::{Cancellation, Context, Runtime};
use callsign_server::{ServeError, Server, ServerBuilder};
use serde_json::json;

use super::{gateway, secrets, temporal};
use crate::app::{App, Needs};
use crate::error::{Error, Exit, Result};
use crate::system::{self, Signals};
use crate::wiring::Wiring;

/// Holds the admin token for `serve`, and the token or key for `--server`.
pub(crate) const TOKEN_VARIABLE: &str = "CALLSIGN_TOKEN";
const SIGNING_KEY_VARIABLE: &str = "CALLSIGN_SIGNING_KEY";
/// A streamed run holds several files and sockets, and a usual limit is 1,024.
const OPEN_FILES: u64 = 65_536;

/// `[server]`.
pub(crate) type ServerSection = callsign_server::ServerConfig;

/// `[[webhooks]]`.
pub(crate) type WebhookSection = callsign_server::WebhookConfig;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Serve the agent API, the gateway and the inbox
    Serve {
        /// The address, in place of the config's [default: 127.0.0.1:7878]
        #[arg(long, value_name = "ADDR")]
        listen: Option<SocketAddr>,
    },
    /// Manage the server's API keys
    #[command(subcommand)]
    Keys(keys::Command),
}

impl Command {
    pub(crate) fn needs(&self) -> Needs {
        if matches!(self, Self::Serve { .. }) { Needs::SERVICE } else { Needs::BRIEF }
    }

    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        match self {
            Self::Keys(command) => command.run(app).await.map(|()| Exit::Done),
            Self::Serve { listen } => {
                if let Err(error) = rlimit::increase_nofile_limit(OPEN_FILES) {
                    tracing::warn!("the limit on open files was not raised: {error}");
                }
                let wiring = Wiring::open(app).await?;
                let served = serve(app, &wiring, listen).await;
                wiring.close().await;
                served
            }
        }
    }
}

async fn builder(
    wiring: &Wiring<'_>,
    runtime: &Runtime,
    listen: Option<SocketAddr>,
) -> Result<ServerBuilder> {
    let config = wiring.config;
    let mut builder = Server::builder(runtime.clone())
        .config(listen.into_iter().fold(config.server.clone(), ServerSection::with_listen))
        .vault(secrets::vault(config, runtime.ledger())?)
        .mask(config.mask())
        .gateway(gateway::builder(wiring, runtime.clone()).build())
        .record_only(temporal::connect(config, runtime).await?.is_some());
    builder = system::variable(TOKEN_VARIABLE).into_iter().fold(builder, ServerBuilder::token);
    builder = system::variable(SIGNING_KEY_VARIABLE)
        .into_iter()
        .fold(builder, ServerBuilder::signing_key);
    for webhook in &config.webhooks {
        let name = webhook.secret_env();
        let unset =
            || config.fault(&["webhooks"], format!("{name}, a webhook's secret, is not set"));
        builder = builder.webhook(webhook.clone(), system::variable(name).ok_or_else(unset)?);
    }
    Ok(builder)
}

/// Serves until a signal comes. A second one does not wait for the runs.
async fn serve(app: &App, wiring: &Wiring<'_>, listen: Option<SocketAddr>) -> Result<Exit> {
    let runtime = wiring.runtime()?;
    let server =
        builder(wiring, &runtime, listen).await?.bind().await.map_err(|error| match error {
            ServeError::Config(_) => Error::usage(error),
            error => error.into(),
        })?;
    let (mut signals, stop) = (Signals::new()?, Cancellation::new());
    announce(app, &server).await?;
    let warn = async {
        wiring.warn_of_unmatched_patterns(&runtime.context_for(Context::new())).await;
        std::future::pending().await
    };
    let hurry = async {
        signals.next().await;
        stop.cancel();
        signals.next().await;
    };
    tokio::select! {
        biased;
        served = server.serve(stop.cancelled()) => Ok(served.map(|()| Exit::Done)?),
        () = hurry => {
            // The runs must hear of the shutdown, or they would take their tasks' end for a cancellation.
            _ = tokio::time::timeout(std::time::Duration::ZERO, runtime.shutdown()).await;
            Ok(Exit::Failed)
        }
        never = warn => never,
    }
}

/// Says where the server is. The log of one that other machines can reach is given no way in.
async fn announce(app: &App, server: &Server) -> Result<()> {
    let is_private = stdout().is_terminal()
        || server.url() == format!("http://{}", server.address())
            && server.address().ip().is_loopback();
    let link = if is_private { Some(server.sign_in_link().await?) } else { None };
    let token = server.generated_token().filter(|_| is_private).map(|token| token.expose());
    let url = server.url();
    let mut text =
        format!("Listening on {}\n  API      {url}/v1\n  MCP      {url}/mcp", server.address());
    text += &format!("\n  Inbox    {}", link.as_deref().unwrap_or(url));
    text.extend(token.map(|token| format!("\n  Token    {token}")));
    app.out.either(
        &json!({"url": url, "address": server.address(), "sign_in_link": link, "token": token}),
        text,
    )
}

/// Checks `[server]` and `[[webhooks]]` for `callsign check`, with no I/O and no environment.
pub(crate) fn validate(config: &crate::config::Config) -> Result<()> {
    let mut urls = std::collections::HashSet::new();
    match config.webhooks.iter().all(|webhook| urls.insert(webhook.url())) {
        true => Ok(()),
        false => Err(config.fault(&["webhooks"], "two webhooks have the same URL")),
    }
}
