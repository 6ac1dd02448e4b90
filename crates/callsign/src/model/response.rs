use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Part, ToolCall, message};
use crate::text::named_enum;

/// Tokens used by one model call, or by all of a run's.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    input_tokens: u64,
    output_tokens: u64,
    cache_read_tokens: u64,
    cache_write_tokens: u64,
}

impl Usage {
    /// Counts of all input tokens, cached ones included, and all output tokens.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens, ..Self::default() }
    }

    /// Sets how many of the input tokens were read from, and written to, the provider's cache.
    pub fn with_cache(self, read: u64, written: u64) -> Self {
        Self { cache_read_tokens: read, cache_write_tokens: written, ..self }
    }

    /// All input tokens, cached ones included.
    pub fn input_tokens(&self) -> u64 {
        self.input_tokens
    }

    /// All output tokens, reasoning included.
    pub fn output_tokens(&self) -> u64 {
        self.output_tokens
    }

    /// The input tokens that were read from the provider's cache.
    pub fn cache_read_tokens(&self) -> u64 {
        self.cache_read_tokens
    }

    /// The input tokens that were written to the provider's cache.
    pub fn cache_write_tokens(&self) -> u64 {
        self.cache_write_tokens
    }

    /// Input and output tokens together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input_tokens = self.input_tokens.saturating_add(other.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(other.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(other.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(other.cache_write_tokens);
    }
}

named_enum! {
    /// Why a model stopped.
    FinishReason {
        /// It had said all it wanted to.
        Stop = "stop",
        /// It wants the results of its calls.
        ToolCall = "tool_call",
        /// It reached its limit on output tokens.
        Length = "length",
        /// The provider withheld the rest.
        ContentFilter = "content_filter",
    }
}

impl FinishReason {
    pub(crate) fn is_early(self) -> bool {
        matches!(self, Self::Length | Self::ContentFilter)
    }
}

/// One whole turn of a model.
#[derive(Debug, Clone)]
pub struct ModelResponse {
    pub(crate) parts: Arc<[Part]>,
    pub(crate) usage: Usage,
    pub(crate) finish_reason: FinishReason,
    pub(crate) id: Option<String>,
    pub(crate) model: Option<String>,
}

impl ModelResponse {
    /// A turn of these parts.
    pub fn new(parts: impl IntoIterator<Item = Part>) -> Self {
        let parts: Arc<[Part]> = parts.into_iter().collect();
        let calls = message::calls_of(&parts).next().is_some();
        let finish_reason = if calls { FinishReason::ToolCall } else { FinishReason::Stop };
        Self { parts, usage: Usage::default(), finish_reason, id: None, model: None }
    }

    /// A turn that is only text.
    pub fn from_text(text: impl Into<String>) -> Self {
        Self::new([Part::Text(text.into())])
    }

    /// A turn that is only calls.
    pub fn from_calls(calls: impl IntoIterator<Item = ToolCall>) -> Self {
        Self::new(calls.into_iter().map(Part::Call))
    }

    /// Sets the tokens used.
    pub fn with_usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Sets why the model stopped.
    pub fn with_finish_reason(self, finish_reason: FinishReason) -> Self {
        Self { finish_reason, ..self }
    }

    /// Sets the provider's id of the response.
    pub fn with_id(self, id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..self }
    }

    /// Sets the model that answered, as the provider names it.
    pub fn with_model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// What the model said, in order.
    pub fn parts(&self) -> &[Part] {
        &self.parts
    }

    /// The text parts, joined.
    pub fn text(&self) -> Cow<'_, str> {
        message::text_of(&self.parts)
    }

    /// The calls, in order.
    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        message::calls_of(&self.parts)
    }

    /// The tokens used.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Why the model stopped.
    pub fn finish_reason(&self) -> FinishReason {
        self.finish_reason
    }

    /// The provider's id of the response.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The model that answered, as the provider names it.
    pub fn model(&self) -> Option<&str> {
        self.model.as_deref()
    }
}
