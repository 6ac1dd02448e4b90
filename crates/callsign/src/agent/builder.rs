use std::fmt;
use std::sync::Arc;

use super::{Agent, Brain, Parts};
use crate::schema::{self, Schema};
use crate::telemetry::AgentDetails;
use crate::tool::catalog::{Toolbox, toolbox_setters};
use crate::{AnyTool, BoxError, BuildError, Context, Json, Limits, Memory, Tool};

/// Builds an [`Agent`].
#[must_use]
pub struct AgentBuilder {
    parts: Parts,
    toolbox: Toolbox,
}

impl AgentBuilder {
    pub(super) fn new(name: &str, brain: Brain) -> Self {
        let parts = Parts {
            name: name.into(),
            details: AgentDetails::new(name),
            brain,
            instructions: None,
            computed_instructions: None,
            toolbox: Toolbox::default(),
            memory: None,
            output: None,
            limits: None,
        };
        Self { parts, toolbox: Toolbox::default() }
    }

    /// Begins a copy of an agent.
    pub(super) fn copy(agent: &Agent) -> Self {
        Self { parts: (*agent.0).clone(), toolbox: agent.0.toolbox.clone() }
    }

    /// Says what the agent is for: to the models that may call it, and in spans.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.parts.details.description = Some(description.into());
        self
    }

    /// Sets what spans say of the agent.
    pub fn details(mut self, details: AgentDetails) -> Self {
        let description = details.description.clone().or(self.parts.details.description);
        self.parts.details = AgentDetails { description, ..details };
        self
    }

    /// Sets the system instructions.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.parts.instructions = Some(instructions.into());
        self
    }

    /// Adds instructions that are worked out from the context, whenever a run starts or resumes.
    pub fn instructions_with<F, R>(mut self, compute: F) -> Self
    where
        F: Fn(Context) -> R + Send + Sync + 'static,
        R: Future<Output = Result<String, BoxError>> + Send + 'static,
    {
        self.parts.computed_instructions =
            Some(Arc::new(move |context| Box::pin(compute(context))));
        self
    }

    toolbox_setters!();

    /// Adds a tool that is not offered until a call [adds](crate::Call::add_tool) it.
    pub fn reserve_tool(mut self, tool: impl Tool) -> Self {
        self.toolbox.reserved.push(AnyTool::new(tool));
        self
    }

    /// Gives the agent a memory.
    pub fn memory(mut self, memory: impl Memory) -> Self {
        self.parts.memory = Some(Arc::new(memory));
        self
    }

    /// Makes the answer a `T`, to be [read](Json::read) from the run's output. A model whose
    /// answer does not fit is told why, and tries again.
    pub fn output<T: schemars::JsonSchema>(self) -> Self {
        self.output_schema(schema::generate::<T>())
    }

    /// Makes the answer a value that fits a JSON Schema.
    pub fn output_schema(mut self, schema: impl Into<Json>) -> Self {
        self.parts.output = Some(Schema::new(schema.into()));
        self
    }

    /// Replaces the runtime's limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.parts.limits = Some(limits);
        self
    }

    /// Checks the names and schemas, and makes the agent.
    pub fn build(self) -> Result<Agent, BuildError> {
        if let Some(Err(cause)) = self.parts.output.as_ref().map(Schema::compile) {
            return Err(BuildError::InvalidSchema {
                name: self.parts.name.to_string(),
                cause: cause.to_owned(),
            });
        }
        Ok(Agent(Arc::new(Parts { toolbox: self.toolbox.sealed()?, ..self.parts })))
    }
}

impl fmt::Debug for AgentBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AgentBuilder").field(&self.parts.name).finish()
    }
}
