//! Builds agents and teams, each after those that it calls.

use std::collections::BTreeMap;

use callsign::model::AnyModel;
use callsign::{Agent, AgentBuilder, LedgerMemory, Team, Tool};
use callsign_models::{Fallback, HttpModel};

use wildmatch::WildMatch;

use super::Wiring;
use super::patterns::may_match_server;
use crate::commands::retrieval;
use crate::config::{AgentSection, MemorySection, TeamKind, TeamSection, Values};
use crate::error::Result;

/// The agent that `--model` gives to a config that has none.
const DEFAULT_AGENT: &str = "assistant";

pub(super) fn build(
    wiring: &Wiring<'_>,
    model: Option<&HttpModel>,
) -> Result<BTreeMap<String, Agent>> {
    let config = wiring.config;
    if let Some(name) = config.teams.keys().find(|name| config.agents.contains_key(*name)) {
        return Err(config.fault(&["teams", name], "an agent has this name too"));
    }
    let mut workshop = Workshop { wiring, model, built: BTreeMap::new(), underway: Vec::new() };
    for name in config.agents.keys().chain(config.teams.keys()) {
        workshop.get(name, &[])?;
    }
    if model.is_some() && workshop.built.is_empty() {
        let agent = workshop.agent(DEFAULT_AGENT, &AgentSection::with_all_tools())?;
        workshop.built.insert(DEFAULT_AGENT.to_owned(), agent);
    }
    Ok(workshop.built)
}

struct Workshop<'a> {
    wiring: &'a Wiring<'a>,
    /// Stands in for every model that the config names.
    model: Option<&'a HttpModel>,
    built: BTreeMap<String, Agent>,
    /// The agents that wait for the one being built.
    underway: Vec<String>,
}

impl Workshop<'_> {
    /// The agent or team that the config names at `key`.
    fn get(&mut self, name: &str, key: &[&str]) -> Result<Agent> {
        let config = self.wiring.config;
        if let Some(agent) = self.built.get(name) {
            return Ok(agent.clone());
        }
        if let Some(first) = self.underway.iter().position(|underway| underway == name) {
            let circle = self.underway[first..].join(" → ");
            return Err(config.fault(
                key,
                format!("agents cannot call each other in a circle: {circle} → {name}"),
            ));
        }
        self.underway.push(name.to_owned());
        let agent = match (config.agents.get(name), config.teams.get(name)) {
            (Some(agent), _) => self.agent(name, agent)?,
            (_, Some(team)) => self.team(name, team)?,
            _ => {
                return Err(config.unknown(
                    key,
                    "agent",
                    name,
                    config.agents.keys().chain(config.teams.keys()),
                ));
            }
        };
        self.underway.pop();
        self.built.insert(name.to_owned(), agent.clone());
        Ok(agent)
    }

    fn model(&self, name: &str, key: &[&str]) -> Result<HttpModel> {
        let Wiring { config, models, .. } = self.wiring;
        self.model
            .or(models.get(name))
            .cloned()
            .ok_or_else(|| config.unknown(key, "model", name, models.keys()))
    }

    fn brain(&self, name: &str, section: &AgentSection) -> Result<AnyModel> {
        let first = self.model(&section.model, &["agents", name, "model"])?;
        if section.fallbacks.is_empty() || self.model.is_some() {
            return Ok(AnyModel::new(first));
        }
        let mut others =
            section.fallbacks.iter().map(|other| self.model(other, &["agents", name, "fallbacks"]));
        others
            .try_fold(Fallback::new(first), |models, other| Ok(models.or(other?)))
            .map(AnyModel::new)
    }

    fn agent(&mut self, name: &str, section: &AgentSection) -> Result<Agent> {
        let config = self.wiring.config;
        let mut agent = self.give_tools(
            Agent::builder(name, self.brain(name, section)?),
            name,
            &section.tools,
        )?;
        agent =
            self.instructions(name, section)?.into_iter().fold(agent, AgentBuilder::instructions);
        agent = section.description.iter().fold(agent, AgentBuilder::description);
        agent = section.details.iter().cloned().fold(agent, AgentBuilder::details);
        agent = section.limits(config).into_iter().fold(agent, AgentBuilder::limits);
        agent = section
            .output_schema
            .iter()
            .map(Values::to_json)
            .fold(agent, AgentBuilder::output_schema);
        for callee in &section.agents {
            agent = agent.tool(self.get(callee, &["agents", name, "agents"])?.as_tool());
        }
        for callee in &section.agents_with_history {
            agent = agent.tool(
                self.get(callee, &["agents", name, "agents_with_history"])?.as_tool_with_history(),
            );
        }
        agent = match &section.memory {
            None => agent,
            Some(MemorySection::Ledger(memory)) => {
                agent.memory(LedgerMemory::new(&self.wiring.ledger, memory))
            }
            Some(MemorySection::Index(index)) if config.indexes.contains_key(index) => {
                retrieval::memory(config, index, agent)?
            }
            Some(MemorySection::Index(index)) => {
                return Err(config.unknown(
                    &["agents", name, "memory"],
                    "index",
                    index,
                    config.indexes.keys(),
                ));
            }
        };
        agent.build().map_err(|error| self.wiring.misbuilt(&["agents", name], error))
    }

    fn instructions(&self, name: &str, section: &AgentSection) -> Result<Option<String>> {
        let config = self.wiring.config;
        let fault = |problem: String| config.fault(&["agents", name, "instructions_file"], problem);
        match (
            &section.instructions,
            section.instructions_file.as_ref().map(|file| config.path(file)),
        ) {
            (inline, None) => Ok(inline.clone()),
            (Some(_), Some(_)) => Err(fault("`instructions` is set too: keep one".to_owned())),
            (None, Some(file)) => match std::fs::read_to_string(&file) {
                Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').to_owned())),
                Err(error) => Err(fault(format!("cannot read {}: {error}", file.display()))),
            },
        }
    }

    /// Adds the tools that match a pattern, and only the servers that could have one.
    fn give_tools(
        &self,
        mut agent: AgentBuilder,
        name: &str,
        patterns: &[String],
    ) -> Result<AgentBuilder> {
        let Wiring { config, servers, tools, .. } = self.wiring;
        let matches = |pattern: &str, tool: &callsign::AnyTool| {
            WildMatch::new(pattern).matches(tool.definition().qualified_name())
        };
        let has_source = |pattern: &String| {
            pattern == "*"
                || servers.keys().any(|server| may_match_server(pattern, server))
                || tools.iter().any(|tool| matches(pattern, tool))
        };
        if let Some(pattern) = patterns.iter().find(|pattern| !has_source(pattern)) {
            let hint = if config.agents.contains_key(pattern) || config.teams.contains_key(pattern)
            {
                "an agent is given under `agents`"
            } else {
                "write SERVER.TOOL or SERVER.*, or the name of one of [tools]"
            };
            return Err(config.fault(
                &["agents", name, "tools"],
                format!("{pattern:?} matches no tool: {hint}"),
            ));
        }
        for tool in
            tools.iter().filter(|tool| patterns.iter().any(|pattern| matches(pattern, tool)))
        {
            agent = agent.tool(tool.clone());
        }
        for (name, server) in servers {
            if patterns.iter().any(|pattern| may_match_server(pattern, name)) {
                agent = agent.toolset(server.clone());
            }
        }
        Ok(agent.only_tools(patterns))
    }

    fn team(&mut self, name: &str, section: &TeamSection) -> Result<Agent> {
        let (config, members_key, model_key) =
            (self.wiring.config, ["teams", name, "members"], ["teams", name, "model"]);
        let members = section.members.iter().map(|member| self.get(member, &members_key));
        let members = members.collect::<Result<Vec<_>>>()?;
        let team = match (section.kind, &section.model) {
            (TeamKind::RoundRobin, None) => Team::round_robin(name, members),
            (TeamKind::Handoff, None) => Team::handoff(name, members),
            (TeamKind::Selected, Some(model)) => {
                Team::selected(name, members, self.model(model, &model_key)?)
            }
            (TeamKind::Selected, None) => {
                return Err(config.fault(&model_key, "is needed, to pick each speaker"));
            }
            (_, Some(_)) => {
                return Err(
                    config.fault(&model_key, "is only for a team whose kind is \"selected\"")
                );
            }
        };
        let team = section.description.iter().fold(team, Team::description);
        let team = section.stop_after.into_iter().map(Into::into).fold(team, Team::stop_after);
        let team = section.stop_on.iter().fold(team, Team::stop_on);
        team.build().map_err(|error| config.fault(&members_key, error))
    }
}
