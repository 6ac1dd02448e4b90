//! A request, fitted to one provider's limits.

use std::borrow::Cow;

use callsign::Json;
use callsign::model::{ModelRequest, OfferedTool, Opaque};

use super::history::{self, Call, Step};
use super::names::Names;
use super::node::{Node, object};
use super::{Limits, schema};
use crate::ModelConfig;
use crate::endpoint::Endpoint;

pub(crate) struct Prompt<'a> {
    pub(super) config: &'a ModelConfig,
    pub(super) endpoint: &'a Endpoint,
    pub(super) limits: &'static Limits,
    pub(super) instructions: Option<Cow<'a, str>>,
    /// The schema of the final answer, if the provider is to enforce it.
    pub(super) output_schema: Option<Node<'static>>,
    pub(super) steps: Vec<Step<'a>>,
    pub(super) names: Names<'a>,
    tools: &'a [OfferedTool],
    pub(crate) stream: bool,
}

impl<'a> Prompt<'a> {
    pub(crate) fn new(
        config: &'a ModelConfig,
        endpoint: &'a Endpoint,
        request: &ModelRequest<'a>,
    ) -> Self {
        let (limits, tools) = (&config.api.format().limits, request.tools());
        let steps = history::steps(request.messages(), limits, &endpoint.issuer);
        let mut names = Names::default();
        names.extend(tools.iter().map(OfferedTool::name), &limits.names);
        for step in &steps {
            if let Step::Assistant(said) = step {
                names.extend(history::calls(said).map(|call| call.original.name()), &limits.names);
            }
        }

        // A server that enforces a schema on the answer may refuse tools, or never call them.
        let enforced = request.output_schema().filter(|_| tools.is_empty());
        let output_schema = enforced.and_then(|wanted| schema::for_output(wanted, limits.schemas));
        let mut instructions =
            request.instructions().filter(|text| !text.trim().is_empty()).map(Cow::Borrowed);
        if let Some(wanted) = request.output_schema() {
            let before = instructions.map(|text| format!("{text}\n\n")).unwrap_or_default();
            let rule = "Give your final answer as JSON that fits this schema, with no other text:";
            instructions = Some(format!("{before}{rule}\n{wanted}").into());
        }
        let stream = config.stream.unwrap_or(request.is_streamed());
        Self { config, endpoint, limits, instructions, output_schema, steps, names, tools, stream }
    }

    /// The tools, each with its name, its description and its schema under `schema_key`.
    pub(super) fn tools(&self, schema_key: &'static str) -> impl Iterator<Item = Node<'_>> {
        self.tools.iter().map(move |tool| {
            let definition = tool.definition();
            let description = Some(definition.description()).filter(|text| !text.is_empty());
            let mut node =
                object! { "name": self.names.wire(tool.name()), "description": description };
            node.set(schema_key, schema::for_tool(definition.input_schema(), self.limits.schemas));
            node
        })
    }

    pub(super) fn name_of<'s>(&'s self, call: &Call<'s>) -> &'s str {
        self.names.wire(call.original.name())
    }

    /// Labels data as this provider's, so that it goes back to it and to no other.
    pub(super) fn opaque(&self, data: Json) -> Opaque {
        Opaque::new(&self.endpoint.issuer, data)
    }
}
