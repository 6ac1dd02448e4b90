use std::borrow::Cow;
use std::sync::Arc;

use serde::Serialize;

use crate::model::{FinishReason, Part, Usage, message};
use crate::{CallId, Timestamp};

/// One call of a model, as recorded.
#[derive(Debug, Clone, Serialize)]
pub struct ModelStep {
    pub(crate) agent_path: Arc<[String]>,
    pub(crate) parent_call_id: Option<CallId>,
    pub(crate) model: Arc<str>,
    #[serde(rename = "text", serialize_with = "text_of")]
    pub(crate) parts: Arc<[Part]>,
    pub(crate) call_ids: Vec<CallId>,
    pub(crate) usage: Usage,
    pub(crate) finish_reason: FinishReason,
    pub(crate) started_at: Timestamp,
    pub(crate) ended_at: Timestamp,
}

fn text_of<S: serde::Serializer>(parts: &[Part], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&message::text_of(parts))
}

impl ModelStep {
    /// The agents from the run's own down to the one that asked.
    pub fn agent_path(&self) -> &[String] {
        &self.agent_path
    }

    /// The call of the sub-agent that asked.
    pub fn parent_call_id(&self) -> Option<CallId> {
        self.parent_call_id
    }

    /// The model's name.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// What the model wrote, besides calls.
    pub fn text(&self) -> Cow<'_, str> {
        message::text_of(&self.parts)
    }

    /// The calls that it made, in order.
    pub fn call_ids(&self) -> &[CallId] {
        &self.call_ids
    }

    /// The tokens used.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Why the model stopped.
    pub fn finish_reason(&self) -> FinishReason {
        self.finish_reason
    }

    /// When it was asked.
    pub fn started_at(&self) -> Timestamp {
        self.started_at
    }

    /// When its answer was recorded.
    pub fn ended_at(&self) -> Timestamp {
        self.ended_at
    }
}
