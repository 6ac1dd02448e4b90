//! `wrap` and `mcp`.

mod desktop;
mod wrap;

use std::net::SocketAddr;

use callsign::{Context, Principal, Runtime, RuntimeBuilder};
use callsign_mcp::{Gateway, GatewayBuilder, ListenError};
use serde_json::json;

use crate::app::{App, Needs};
use crate::error::{Error, Exit, Result};
use crate::system::{self, Signals};
use crate::wiring::Wiring;

/// Holds the token of `--listen`, if it is not to be generated.
const TOKEN_VARIABLE: &str = "CALLSIGN_GATEWAY_TOKEN";

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Put rules, approvals and a ledger before one MCP server
    Wrap(wrap::Wrap),
    /// Serve the config's servers and tools to an MCP client
    Mcp(Serving),
}

#[derive(Debug, clap::Args)]
pub(crate) struct Serving {
    /// Serve HTTP on this loopback address, in place of stdio
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// Raise no desktop notification when a call waits
    #[arg(long)]
    no_notify: bool,
}

impl Command {
    pub(crate) fn needs(&self) -> Needs {
        Needs { nearby_config: matches!(self, Self::Mcp(_)), ..Needs::DRIVER }
    }

    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        match self {
            Self::Wrap(wrap) => wrap.run(app).await,
            Self::Mcp(_) if app.config.file().is_none() => Err(Error::usage(
                "there is no callsign.toml here: name one with --config, or use `callsign wrap`",
            )),
            Self::Mcp(serving) => {
                let wiring = Wiring::open(app).await?;
                let runtime = wiring.runtime()?;
                let context = runtime.context_for(local_user());
                let warn = wiring.warn_of_unmatched_patterns(&context);
                let served = serving.serve(app, builder(&wiring, runtime), warn).await;
                wiring.close().await;
                served
            }
        }
    }
}

fn local_user() -> Context {
    Context::new().with_principal(Principal::new(system::os_user()))
}

impl Serving {
    /// Serves until the client leaves or a signal comes. A second signal does not wait for the
    /// drain. `warn` may ask the servers for their tools, so it runs once the client has met them.
    async fn serve(
        &self,
        app: &App,
        builder: GatewayBuilder,
        warn: impl Future<Output = ()>,
    ) -> Result<Exit> {
        let gateway = if self.no_notify {
            builder
        } else {
            builder.on_wait(desktop::notifier(app.options_from_anywhere()))
        }
        .build();
        let mut signals = Signals::new()?;
        let stopping = async {
            signals.next().await;
            let draining = async {
                gateway.shutdown().await;
                // The transport ends by itself, once it has sent the last answers.
                std::future::pending().await
            };
            tokio::select! {
                _ = signals.next() => {}
                () = draining => {}
            }
        };
        let warning = async {
            gateway.first_listing().await;
            warn.await;
            std::future::pending().await
        };
        tokio::select! {
            served = self.transport(app, &gateway) => served.map(|()| Exit::Done),
            () = stopping => Ok(Exit::Failed),
            never = warning => never,
        }
    }

    async fn transport(&self, app: &App, gateway: &Gateway) -> Result<()> {
        let Some(address) = self.listen else {
            gateway.serve_stdio(local_user()).await;
            return Ok(());
        };
        let mut server = gateway.listen(address).await.map_err(|error| match error {
            ListenError::NotLoopback(_) => {
                Error::usage(format!("--listen: {error}: use `callsign serve`"))
            }
            error => error.into(),
        })?;
        let (url, mut shown) = (server.url(), None);
        match system::variable(TOKEN_VARIABLE) {
            Some(token) => server = server.with_token(token),
            None => shown = Some(server.token().expose().to_owned()),
        }
        let token = shown.clone().unwrap_or_else(|| format!("${TOKEN_VARIABLE}"));
        app.out.either(
            &json!({"url": url, "token": shown}),
            format!("{url}\nAuthorization: Bearer {token}"),
        )?;
        server.serve(local_user()).await;
        Ok(())
    }
}

/// `[gateway]`.
pub(crate) type GatewaySection = callsign_mcp::GatewayConfig;

/// Gives the config's runtime the tools that the gateway serves.
pub(crate) fn tools(wiring: &Wiring<'_>, builder: RuntimeBuilder) -> Result<RuntimeBuilder> {
    let mut builder = wiring.servers.values().cloned().fold(builder, RuntimeBuilder::toolset);
    for name in wiring.config.gateway.agents() {
        let unknown =
            || wiring.config.unknown(&["gateway", "agents"], "agent", name, wiring.agents.keys());
        builder = builder.tool(wiring.agents.get(name).ok_or_else(unknown)?.as_tool());
    }
    Ok(wiring.tools.iter().cloned().fold(builder, RuntimeBuilder::tool))
}

/// The config's gateway, before the config's [runtime](Wiring::runtime).
pub(crate) fn builder(wiring: &Wiring<'_>, runtime: Runtime) -> GatewayBuilder {
    let builder = Gateway::builder(runtime).config(wiring.config.gateway.clone());
    wiring.servers.values().cloned().fold(builder, GatewayBuilder::server)
}
