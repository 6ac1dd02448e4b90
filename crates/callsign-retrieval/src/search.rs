//! The search tool.

use std::fmt;
use std::sync::Arc;

use callsign::{BoxError, Call, Context, Memory, Output, Reply, Tool, ToolDefinition, ToolError};
use serde::Deserialize;
use serde_json::json;

use crate::{Passage, Query, Retriever};

const DESCRIPTION: &str = "Searches the documents, and gives the passages that match best.";
const DEFAULT_LIMIT: usize = 10;
/// A model may ask for this many documents, or for the tool's own limit if that is more.
const MAX_ASKED_LIMIT: usize = 50;
/// What is recalled is sent with every turn, so it is kept short.
const MAX_RECALLED: usize = 5;

/// A search over a [`Retriever`], as a [`Tool`] and as a [`Memory`]. It is cheap to clone.
///
/// The model is given titles and passages. The application is given the metadata `document_ids`
/// and `scores`, best first. The tenant comes from the call's principal; no argument can name one.
pub struct Search<R> {
    retriever: Arc<R>,
    definition: ToolDefinition,
    limit: usize,
}

#[derive(Deserialize)]
struct Arguments {
    query: String,
    /// JSON Schema takes `3.0` for an integer.
    limit: Option<f64>,
}

impl<R: Retriever> Search<R> {
    /// A read-only tool named `search` that gives ten documents.
    pub fn new(retriever: R) -> Self {
        let definition = define("search", None, DESCRIPTION, DEFAULT_LIMIT);
        Self { retriever: Arc::new(retriever), definition, limit: DEFAULT_LIMIT }
    }

    /// Sets the tool's name.
    pub fn with_name(self, name: &str) -> Self {
        Self {
            definition: define(
                name,
                self.definition.server(),
                self.definition.description(),
                self.limit,
            ),
            ..self
        }
    }

    /// Names the server that the tool belongs to, so that rules know it as `server.name`.
    pub fn with_server(self, server: impl Into<String>) -> Self {
        Self { definition: self.definition.with_server(server), ..self }
    }

    /// Tells the model what the documents are about.
    pub fn with_description(self, description: &str) -> Self {
        Self {
            definition: define(
                self.definition.name(),
                self.definition.server(),
                description,
                self.limit,
            ),
            ..self
        }
    }

    /// Sets how many documents a call gives unless it asks for another number. It is at least one.
    pub fn with_limit(self, limit: usize) -> Self {
        let (old, limit) = (&self.definition, limit.max(1));
        Self {
            definition: define(old.name(), old.server(), old.description(), limit),
            limit,
            ..self
        }
    }

    /// The passages of each document that the principal may see, best first.
    async fn find(
        &self,
        text: &str,
        limit: usize,
        context: &Context,
    ) -> Result<Vec<Found>, BoxError> {
        let query = Query::new(text, limit, context.clone());
        let mut documents: Vec<Found> = Vec::new();
        for passage in self.retriever.retrieve(&query).await? {
            if passage.tenant().is_some_and(|tenant| Some(tenant) != query.tenant()) {
                continue;
            }
            match documents
                .iter_mut()
                .find(|found| found.best.document_id() == passage.document_id())
            {
                Some(found) => found.others.push(passage),
                None => documents.push(Found { best: passage, others: Vec::new() }),
            }
        }
        documents.truncate(limit);
        Ok(documents)
    }
}

fn define(name: &str, server: Option<&str>, description: &str, limit: usize) -> ToolDefinition {
    let schema = json!({
        "type": "object",
        "properties": {
            "query": {"type": "string", "description": "What to look for, in plain words."},
            "limit": {
                "type": "integer",
                "minimum": 1,
                "maximum": limit.max(MAX_ASKED_LIMIT),
                "description": format!("How many documents to give. The default is {limit}."),
            },
        },
        "required": ["query"],
        "additionalProperties": false,
    });
    let definition =
        ToolDefinition::new(name, description, schema).with_read_only(true).with_open_world(false);
    server.into_iter().fold(definition.with_tool_type("datastore"), ToolDefinition::with_server)
}

/// One document's passages.
struct Found {
    best: Passage,
    others: Vec<Passage>,
}

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.best.title().map_or(Ok(()), |title| writeln!(f, "{title}"))?;
        f.write_str(self.best.text())?;
        self.others.iter().try_for_each(|passage| write!(f, "\n…\n{}", passage.text()))
    }
}

impl<R: Retriever> Tool for Search<R> {
    fn definition(&self) -> &ToolDefinition {
        &self.definition
    }

    async fn call(&self, call: Call) -> Result<Reply, ToolError> {
        let Arguments { query, limit } = call.read_arguments()?;
        let found = self
            .find(&query, limit.map_or(self.limit, |limit| limit as usize), call.context())
            .await?;
        let listed: Vec<String> =
            (1..).zip(&found).map(|(rank, found)| format!("[{rank}] {found}")).collect();
        let text = if listed.is_empty() {
            "No document matches. Try other words.".to_owned()
        } else {
            listed.join("\n\n")
        };
        let ids: Vec<&str> = found.iter().map(|found| found.best.document_id()).collect();
        let scores: Vec<f32> = found.iter().map(|found| found.best.score()).collect();
        Ok(Output::new(text)
            .with_metadata("document_ids", ids)
            .with_metadata("scores", callsign::Json::of(&scores)?)
            .into())
    }
}

/// Recalls at most five documents that match the user's message, and writes nothing.
impl<R: Retriever> Memory for Search<R> {
    async fn recall(&self, context: &Context, query: &str) -> Result<Vec<String>, BoxError> {
        Ok(self
            .find(query, self.limit.min(MAX_RECALLED), context)
            .await?
            .iter()
            .map(Found::to_string)
            .collect())
    }
}

impl<R> Clone for Search<R> {
    fn clone(&self) -> Self {
        Self {
            retriever: self.retriever.clone(),
            definition: self.definition.clone(),
            limit: self.limit,
        }
    }
}

impl<R> fmt::Debug for Search<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Search").field(&self.definition.qualified_name()).finish()
    }
}
