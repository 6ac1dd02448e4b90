//! `[agents.NAME]`, `[teams.NAME]` and `[tools.NAME]`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use callsign::telemetry::AgentDetails;
use callsign::{AnyTool, Limits, ToolDefinition};
use serde::Deserialize;
use serde_json::json;

use super::limits::LimitsSection;
use super::{Config, Values};

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AgentSection {
    pub(crate) model: String,
    #[serde(default)]
    pub(crate) fallbacks: Vec<String>,
    pub(crate) description: Option<String>,
    pub(crate) instructions: Option<String>,
    pub(crate) instructions_file: Option<PathBuf>,
    #[serde(default)]
    pub(crate) tools: Vec<String>,
    #[serde(default)]
    pub(crate) agents: Vec<String>,
    #[serde(default)]
    pub(crate) agents_with_history: Vec<String>,
    pub(crate) memory: Option<MemorySection>,
    pub(crate) output_schema: Option<Values>,
    limits: Option<LimitsSection>,
    pub(crate) details: Option<AgentDetails>,
}

impl AgentSection {
    /// An agent that has every tool.
    pub(crate) fn with_all_tools() -> Self {
        Self { tools: vec!["*".to_owned()], ..Self::default() }
    }

    /// The agent's own limits, laid over the config's.
    pub(crate) fn limits(&self, config: &Config) -> Option<Limits> {
        self.limits.as_ref().map(|limits| limits.over(config.limits()))
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum MemorySection {
    /// Earlier exchanges, kept in the ledger under this name.
    Ledger(String),
    /// The passages of this index.
    Index(String),
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TeamSection {
    pub(crate) kind: TeamKind,
    pub(crate) members: Vec<String>,
    pub(crate) model: Option<String>,
    pub(crate) description: Option<String>,
    pub(crate) stop_after: Option<NonZeroU32>,
    pub(crate) stop_on: Option<String>,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TeamKind {
    RoundRobin,
    Selected,
    Handoff,
}

/// A tool with no body here: its calls wait for someone to supply the result.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ToolSection {
    description: String,
    input_schema: Option<Values>,
}

impl ToolSection {
    pub(crate) fn build(&self, name: &str) -> AnyTool {
        let schema =
            self.input_schema.as_ref().map_or_else(|| json!({"type": "object"}), Values::to_json);
        AnyTool::deferred(ToolDefinition::new(name, &self.description, schema))
    }
}
