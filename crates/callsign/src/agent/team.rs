//! Teams. A team is an agent whose turns are taken by a chair, and whose tools are its members.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;

use super::{Agent, AgentBuilder, Brain, Speaker};
use crate::machine::Session;
use crate::model::Model;
use crate::{AnyTool, BuildError, Call, CallRecord, Output, tool_fn};

/// The metadata key under which a member names the one it hands over to.
const HANDOFF: &str = "handoff";

/// Builds an [`Agent`] out of several that speak in turn and see what the others have said.
///
/// Each member's turn is recorded as a call named after it. The team's answer is the last one's.
#[must_use]
pub struct Team {
    name: String,
    description: Option<String>,
    chair: Chair,
}

type Stop = dyn Fn(&str, &str) -> bool + Send + Sync;

/// Decides who speaks next.
#[derive(Clone)]
pub(crate) struct Chair {
    pub(crate) members: Vec<Agent>,
    order: Order,
    turns: u32,
    stops: Vec<Arc<Stop>>,
}

#[derive(Clone)]
enum Order {
    RoundRobin,
    Selected(Speaker),
    Handoff,
}

/// What a chair decides.
pub(crate) enum Floor<'a> {
    Member(&'a str),
    /// This model chooses.
    Ask(&'a Speaker),
    Close,
}

impl Team {
    fn new(
        name: impl Into<String>,
        members: impl IntoIterator<Item = Agent>,
        order: Order,
    ) -> Self {
        let chair =
            Chair { members: members.into_iter().collect(), order, turns: 10, stops: Vec::new() };
        Self { name: name.into(), description: None, chair }
    }

    /// The members speak in order, again and again, until a stop condition holds.
    pub fn round_robin(name: impl Into<String>, members: impl IntoIterator<Item = Agent>) -> Self {
        Self::new(name, members, Order::RoundRobin)
    }

    /// A model picks each speaker by the members' descriptions, until a stop condition holds. If
    /// it names nobody, the next in order speaks.
    pub fn selected(
        name: impl Into<String>,
        members: impl IntoIterator<Item = Agent>,
        selector: impl Model,
    ) -> Self {
        Self::new(name, members, Order::Selected(Speaker::new(selector)))
    }

    /// The first member speaks. Each has a `transfer_to_NAME` tool for every other, and the team
    /// is done when one answers without handing over.
    pub fn handoff(name: impl Into<String>, members: impl IntoIterator<Item = Agent>) -> Self {
        Self::new(name, members, Order::Handoff)
    }

    /// Says what the team is for.
    pub fn description(self, description: impl Into<String>) -> Self {
        Self { description: Some(description.into()), ..self }
    }

    /// Stops after this many members' turns. The default is 10.
    pub fn stop_after(mut self, turns: u32) -> Self {
        self.chair.turns = turns.max(1);
        self
    }

    /// Stops when a member's answer holds this text.
    pub fn stop_on(self, text: impl Into<String>) -> Self {
        let text = text.into();
        self.stop_when(move |_, answer| answer.contains(&text))
    }

    /// Stops when a function of a member's name and answer is true.
    pub fn stop_when(mut self, stop: impl Fn(&str, &str) -> bool + Send + Sync + 'static) -> Self {
        self.chair.stops.push(Arc::new(stop));
        self
    }

    /// Makes the team, which runs, streams and serves as a tool like any agent.
    pub fn build(self) -> Result<Agent, BuildError> {
        let Self { name, description, chair } = self;
        if chair.members.is_empty() {
            return Err(BuildError::EmptyTeam(name));
        }
        let mut team = AgentBuilder::new(&name, Brain::Team(chair.clone()));
        for member in &chair.members {
            let others = chair.members.iter().filter(|other| other.name() != member.name());
            let member = match chair.order {
                Order::Handoff => others
                    .map(transfer)
                    .fold(AgentBuilder::copy(member), AgentBuilder::tool)
                    .build()?,
                _ => member.clone(),
            };
            team = team.tool(member.delegate(Session::Team).built_in());
        }
        description.into_iter().fold(team, AgentBuilder::description).build()
    }
}

fn transfer(to: &Agent) -> AnyTool {
    #[derive(Deserialize, schemars::JsonSchema)]
    struct Transfer {
        /// What the next agent should know.
        #[serde(default)]
        note: String,
    }

    let name = to.0.name.clone();
    let description =
        format!("Hands the conversation over to {name}. {}", to.description().unwrap_or_default());
    let tool = tool_fn(
        format!("transfer_to_{name}"),
        description.trim_end(),
        move |call: Call, Transfer { note }| {
            call.end_run();
            let said = format!("Handing over to {name}. {note}");
            std::future::ready(Output::new(said.trim_end()).with_metadata(HANDOFF, &*name))
        },
    );
    tool.map_definition(|definition| definition.with_read_only(true)).built_in()
}

impl Chair {
    /// Who speaks after `turns` turns, the last of which was `last`.
    pub(crate) fn floor(&self, turns: u32, last: Option<&CallRecord>) -> Floor<'_> {
        let said = last.and_then(|call| Some((call.tool(), call.output()?)));
        if turns >= self.turns
            || said.is_some_and(|(who, said)| self.stops.iter().any(|stop| stop(who, &said.text())))
        {
            return Floor::Close;
        }
        match (&self.order, said) {
            (Order::Selected(selector), _) if self.members.len() > 1 => Floor::Ask(selector),
            (Order::Handoff, Some((_, said))) => {
                let to = said.metadata().get(HANDOFF).map(crate::Json::to_text);
                let member =
                    self.members.iter().find(|member| Some(member.name()) == to.as_deref());
                member.map_or(Floor::Close, |member| Floor::Member(member.name()))
            }
            _ => Floor::Member(self.in_order(turns)),
        }
    }

    fn in_order(&self, turns: u32) -> &str {
        self.members[turns as usize % self.members.len()].name()
    }

    /// What the selector is asked.
    pub(crate) fn selector_instructions(&self) -> String {
        let line = |member: &Agent| {
            format!("- {}: {}\n", member.name(), member.description().unwrap_or_default())
        };
        let roster: String = self.members.iter().map(line).collect();
        format!(
            "You chair a team with these members:\n{roster}Reply with only the name of the member who should speak next."
        )
    }

    /// The member whom the selector's reply names first. Of two names at one place, the longer.
    pub(crate) fn chosen(&self, reply: &str, turns: u32) -> &str {
        let reply = reply.to_lowercase();
        let named = self.members.iter().map(Agent::name).filter_map(|name| {
            Some((reply.find(&name.to_lowercase())?, std::cmp::Reverse(name.len()), name))
        });
        named.min().map_or_else(|| self.in_order(turns), |(.., name)| name)
    }
}

impl fmt::Debug for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Team")
            .field("name", &self.name)
            .field("members", &self.chair.members)
            .finish_non_exhaustive()
    }
}
