//! Makes the config's models, servers and agents, and a runtime of them. Nothing is reached yet.

mod agents;
mod keys;
mod patterns;

use std::collections::BTreeMap;

use callsign::rules::Rules;
use callsign::{Agent, AnyTool, BuildError, Ledger, Runtime, RuntimeBuilder};
use callsign_mcp::McpServer;
use callsign_models::HttpModel;

use crate::app::App;
use crate::commands::{gateway, retrieval, secrets};
use crate::config::Config;
use crate::error::{Error, Result};

/// The parts that a config describes, by name.
#[derive(Debug)]
pub(crate) struct Wiring<'a> {
    pub(crate) config: &'a Config,
    pub(crate) ledger: Ledger,
    pub(crate) rules: Rules,
    pub(crate) models: BTreeMap<String, HttpModel>,
    pub(crate) servers: BTreeMap<String, McpServer>,
    /// The tools that are not a server's: those of `[tools]` and `[indexes]`.
    pub(crate) tools: Vec<AnyTool>,
    /// The agents and the teams.
    pub(crate) agents: BTreeMap<String, Agent>,
}

impl<'a> Wiring<'a> {
    /// The parts of the app's config, on its ledger.
    pub(crate) async fn open(app: &'a App) -> Result<Self> {
        Self::new(&app.config, app.ledger().await?.clone(), None)
    }

    /// The parts of a config. With `model`, every agent asks that in place of its own.
    pub(crate) fn new(
        config: &'a Config,
        ledger: Ledger,
        model: Option<&HttpModel>,
    ) -> Result<Self> {
        let models = config.models.iter().map(|(name, model)| {
            let built = model
                .build()
                .map_err(|error| config.fault(&["models", name, error.key()], &error))?;
            Ok((name.clone(), built))
        });
        let servers = config.servers.iter().map(|(name, server)| {
            let built = McpServer::new(name, server.clone().relative_to(config.directory()));
            Ok((name.clone(), built.map_err(|error| config.fault(&["servers", name], error))?))
        });
        let deferred = config.tools.iter().map(|(name, tool)| tool.build(name));
        let mut wiring = Self {
            config,
            ledger,
            rules: config.rules()?,
            models: models.collect::<Result<_>>()?,
            servers: servers.collect::<Result<_>>()?,
            tools: deferred.chain(retrieval::tools(config)?).collect(),
            agents: BTreeMap::new(),
        };
        wiring.agents = agents::build(&wiring, model)?;
        Ok(wiring)
    }

    /// A runtime's builder with the ledger, rules, limits, context, telemetry, credentials and
    /// agents. It has no tools for submitted calls.
    pub(crate) fn builder(&self, owner: impl Into<String>) -> Result<RuntimeBuilder> {
        let builder = Runtime::builder(owner)
            .ledger(self.ledger.clone())
            .rules(self.rules.clone())
            .limits(self.config.limits())
            .context(self.config.context())
            .telemetry(self.config.telemetry());
        secrets::credentials(
            self,
            self.agents.values().cloned().fold(builder, RuntimeBuilder::agent),
        )
    }

    /// The config's runtime: its agents, and the gateway's tools for submitted calls.
    pub(crate) fn runtime(&self) -> Result<Runtime> {
        let builder = gateway::tools(self, self.builder(self.config.owner())?)?;
        builder.build().map_err(|error| self.misbuilt(&["gateway"], error))
    }

    /// The error of what is built at `key`. A bad schema is placed where it is written.
    fn misbuilt(&self, key: &[&str], error: BuildError) -> Error {
        match &error {
            BuildError::InvalidSchema { name, .. } if self.config.tools.contains_key(name) => {
                self.config.fault(&["tools", name, "input_schema"], &error)
            }
            BuildError::InvalidSchema { .. } => {
                self.config.fault(&[key, &["output_schema"]].concat(), error)
            }
            _ => self.config.fault(key, error),
        }
    }

    /// Completes the calls that were deferred to a server's own task, if that has ended.
    pub(crate) async fn collect_tasks(&self, runtime: &Runtime, context: &callsign::Context) {
        for (name, server) in &self.servers {
            if let Err(error) = server.collect(runtime, context).await {
                tracing::warn!("the server {name} was not asked about its tasks: {error}");
            }
        }
    }

    /// Lets the servers that were launched end by themselves.
    pub(crate) async fn close(&self) {
        futures_util::future::join_all(self.servers.values().map(McpServer::close)).await;
    }
}
