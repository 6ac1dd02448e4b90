//! The span of one tool call.

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use super::attributes::Attributes;
use super::{
    AgentDetails, Metrics, RequestDetails, Span, SpanSettings, Telemetry, ToolCallDetails,
    TraceParent, Tracer, UserDetails, names,
};
use crate::{FailureKind, Json};

/// The `execute_tool` span of one call, which ends when this is dropped.
///
/// The runtime makes one for each of its calls. Make your own for a call that is run outside it;
/// that needs no ledger and no runtime.
///
/// ```
/// use callsign::telemetry::{AgentDetails, RequestDetails, ToolCallDetails, ToolScope};
/// use serde_json::json;
///
/// let call = ToolCallDetails::new("lookup").with_provider_call_id("call-1").with_arguments(json!({"q": "x"}));
/// let scope = ToolScope::builder(call)
///     .agent(AgentDetails::new("support"))
///     .request(RequestDetails::default().with_conversation_id("c-42"))
///     .start();
/// scope.record_response(json!({"hits": 2}));
/// ```
#[derive(Debug)]
#[must_use = "the span ends when this is dropped"]
pub struct ToolScope {
    pub(super) span: Option<Span>,
    error_type: OnceLock<String>,
    agent_365: bool,
    timing: Option<Timing>,
}

/// What the duration metric needs, where no runtime records it.
#[derive(Debug)]
struct Timing {
    metrics: Metrics,
    tool: Arc<str>,
    agent: Option<Arc<str>>,
    start: SystemTime,
    end: Option<SystemTime>,
}

/// Builds a [`ToolScope`].
#[derive(Debug)]
#[must_use]
pub struct ToolScopeBuilder {
    call: ToolCallDetails,
    pub(super) agent: Option<AgentDetails>,
    pub(super) request: Option<RequestDetails>,
    pub(super) user: Option<UserDetails>,
    settings: SpanSettings,
    telemetry: Option<Telemetry>,
}

impl ToolScopeBuilder {
    /// Sets the agent that makes the call.
    pub fn agent(self, agent: AgentDetails) -> Self {
        Self { agent: Some(agent), ..self }
    }

    /// Sets the conversation and channel.
    pub fn request(self, request: RequestDetails) -> Self {
        Self { request: Some(request), ..self }
    }

    /// Sets the person whom the call serves.
    pub fn user(self, user: UserDetails) -> Self {
        Self { user: Some(user), ..self }
    }

    /// Sets the span's parent, times, kind and links.
    pub fn span(self, settings: SpanSettings) -> Self {
        Self { settings, ..self }
    }

    /// Sets the options, such as Agent 365's names or masked fields.
    pub fn telemetry(self, telemetry: &Telemetry) -> Self {
        Self { telemetry: Some(telemetry.clone()), ..self }
    }

    /// Starts the span.
    pub fn start(mut self) -> ToolScope {
        let telemetry = self.telemetry.take().unwrap_or_default();
        let (start, end) = self.settings.times();
        let timing = Metrics::new(&telemetry).map(|metrics| Timing {
            metrics,
            tool: self.call.name.as_str().into(),
            agent: self.agent.as_ref().and_then(|agent| agent.name.as_deref()).map(Into::into),
            start: start.unwrap_or_else(SystemTime::now),
            end,
        });
        let mut scope = self.start_in(&Tracer::new(&telemetry));
        scope.timing = timing;
        scope
    }

    pub(super) fn start_in(self, tracer: &Tracer) -> ToolScope {
        let Self { call, agent, request, user, settings, .. } = self;
        let options = &tracer.telemetry.0;
        let arguments = call.arguments.map(|arguments| options.mask.arguments(&arguments));
        let attributes = Attributes::new(names::EXECUTE_TOOL, options.agent_365)
            .text(names::TOOL_NAME, Some(&call.name))
            .text(names::TOOL_TYPE, call.tool_type.as_deref())
            .text(names::TOOL_CALL_ID, call.provider_call_id.as_deref())
            .text(names::TOOL_DESCRIPTION, call.description.as_deref())
            .text(names::TOOL_ARGUMENTS, arguments.as_ref().map(Json::to_text).as_deref())
            .server(call.endpoint.as_ref().map(|(host, port)| (host.as_str(), *port)))
            .agent(agent.as_ref())
            .request(request.as_ref())
            .user(user.as_ref());
        let name = format!("{} {}", names::EXECUTE_TOOL, call.name);
        ToolScope {
            span: tracer.start_with(settings, (name, attributes.list)),
            error_type: OnceLock::new(),
            agent_365: options.agent_365,
            timing: None,
        }
    }
}

impl ToolScope {
    /// Begins the scope of a call.
    pub fn builder(call: ToolCallDetails) -> ToolScopeBuilder {
        ToolScopeBuilder {
            call,
            agent: None,
            request: None,
            user: None,
            settings: SpanSettings::new(),
            telemetry: None,
        }
    }

    /// Puts the result on the span: an object as JSON, a string as it is. Calling this counts as
    /// asking for content, whatever [`Telemetry::with_content`] says.
    pub fn record_response(&self, response: impl Into<Json>) {
        if let Some(span) = &self.span {
            span.set(names::TOOL_RESULT, response.into().to_text().into_owned());
        }
    }

    /// Marks the call as failed. Keep to a few distinct values of `error_type`.
    pub fn record_error(&self, error_type: &str, message: &str) {
        self.error_type.get_or_init(|| error_type.to_owned());
        if let Some(span) = &self.span {
            span.fail(error_type, message);
        }
    }

    /// Marks the call as cancelled.
    pub fn record_cancellation(&self) {
        let error_type =
            if self.agent_365 { names::A365_CANCELLED } else { FailureKind::Cancelled.as_str() };
        self.record_error(error_type, "the call was cancelled");
    }

    /// The span, to name as the parent in an outgoing request. None if spans are off.
    pub fn trace_parent(&self) -> Option<&TraceParent> {
        self.span.as_ref().map(Span::trace_parent)
    }

    /// Makes the span the current one on this thread until the guard is dropped.
    pub fn enter(&self) -> Entered<'_> {
        Entered { _guard: self.span.as_ref().map(Span::enter), scope: PhantomData }
    }

    /// Makes the span the current one for a future.
    pub fn instrument<F: Future>(&self, work: F) -> impl Future<Output = F::Output> + use<F> {
        Self::around(Some(self), work)
    }

    pub(crate) fn around<F: Future>(
        scope: Option<&Self>,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        Span::around(scope.and_then(|scope| scope.span.as_ref()), work)
    }
}

impl Drop for ToolScope {
    fn drop(&mut self) {
        if let Some(Timing { metrics, tool, agent, start, end }) = &self.timing {
            let took =
                end.unwrap_or_else(SystemTime::now).duration_since(*start).unwrap_or_default();
            metrics.tool(tool, agent.as_ref(), self.error_type.get().map(String::as_str), took);
        }
    }
}

/// Keeps a [`ToolScope`]'s span current. It cannot be held across an `await`.
#[derive(Debug)]
#[must_use = "the span stops being current when this is dropped"]
pub struct Entered<'a> {
    _guard: Option<opentelemetry::ContextGuard>,
    scope: PhantomData<&'a ToolScope>,
}
