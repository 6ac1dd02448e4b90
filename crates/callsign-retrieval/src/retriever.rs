//! What stands behind the search tool.

use callsign::{BoxError, Context};

/// Finds passages: an [`Index`](crate::Index), or a store of your own.
pub trait Retriever: Send + Sync + 'static {
    /// The best passages of at most [`Query::limit`] documents, best first.
    ///
    /// It should leave out those of other tenants than [`Query::tenant`]. As a second guard, the
    /// tool drops any that [names](Passage::with_tenant) another.
    fn retrieve(
        &self,
        query: &Query,
    ) -> impl Future<Output = Result<Vec<Passage>, BoxError>> + Send;
}

/// What to search for, and for whom.
#[derive(Debug, Clone)]
pub struct Query {
    text: String,
    limit: usize,
    context: Context,
}

impl Query {
    /// A search for at most `limit` documents on behalf of the context's principal.
    pub fn new(text: impl Into<String>, limit: usize, context: Context) -> Self {
        Self { text: text.into(), limit, context }
    }

    /// The words to search for.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// How many documents are wanted.
    pub fn limit(&self) -> usize {
        self.limit
    }

    /// The principal's tenant.
    pub fn tenant(&self) -> Option<&str> {
        self.context.principal().tenant()
    }

    /// The context of the call, with its credentials and dependencies.
    pub fn context(&self) -> &Context {
        &self.context
    }
}

/// A part of a document that matches a query.
#[derive(Debug, Clone, PartialEq)]
pub struct Passage {
    document_id: String,
    title: Option<String>,
    tenant: Option<String>,
    text: String,
    score: f32,
}

impl Passage {
    /// A passage that every tenant may see. The model is shown its text, and neither id nor score.
    pub fn new(document_id: impl Into<String>, text: impl Into<String>, score: f32) -> Self {
        Self {
            document_id: document_id.into(),
            title: None,
            tenant: None,
            text: text.into(),
            score,
        }
    }

    /// Sets the document's title, which the model is shown.
    pub fn with_title(self, title: impl Into<String>) -> Self {
        Self { title: Some(title.into()).filter(|title| !title.is_empty()), ..self }
    }

    /// Marks the passage as one tenant's.
    pub fn with_tenant(self, tenant: impl Into<String>) -> Self {
        Self { tenant: Some(tenant.into()), ..self }
    }

    /// The id that judgements know the document by.
    pub fn document_id(&self) -> &str {
        &self.document_id
    }

    /// The document's title.
    pub fn title(&self) -> Option<&str> {
        self.title.as_deref()
    }

    /// The only tenant that may see the passage.
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    /// The passage itself.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// How well it matches. Higher is better.
    pub fn score(&self) -> f32 {
        self.score
    }
}
