//! Spans and metrics by OpenTelemetry's GenAI conventions.
//!
//! The library uses only the OpenTelemetry API: the application installs the exporter. Install
//! the meter provider before building a runtime.

mod attributes;
mod details;
mod metrics;
pub(crate) mod names;
mod runs;
mod scope;
mod span;
mod trace_parent;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use self::details::{AgentDetails, RequestDetails, ToolCallDetails, UserDetails};
pub(crate) use self::metrics::{Metrics, ModelLabels};
pub(crate) use self::runs::error_type;
pub use self::scope::{Entered, ToolScope, ToolScopeBuilder};
#[doc(hidden)]
pub use self::span::Span;
pub(crate) use self::span::Tracer;
pub use self::span::{SpanKind, SpanSettings};
pub use self::trace_parent::{ParseTraceError, TraceId, TraceParent};
use crate::ledger::Mask;

/// What goes into spans. By default no arguments and no results do.
#[derive(Debug, Clone, Default)]
pub struct Telemetry(Arc<Options>);

#[derive(Debug, Clone, Default)]
struct Options {
    off: bool,
    content: bool,
    agent_365: bool,
    mask: Mask,
    tracer: Option<Arc<opentelemetry::global::BoxedTracer>>,
    meter: Option<opentelemetry::metrics::Meter>,
    /// Whether nothing listened to the last agent's span.
    unheard: Arc<AtomicBool>,
}

impl Telemetry {
    /// The defaults, with the global providers.
    pub fn new() -> Self {
        Self::default()
    }

    /// No spans and no metrics, whichever providers are installed. A trace parent still flows on.
    pub fn off() -> Self {
        Self::new().edit(|options| options.off = true)
    }

    fn edit(mut self, edit: impl FnOnce(&mut Options)) -> Self {
        edit(Arc::make_mut(&mut self.0));
        self
    }

    /// Puts the arguments and results of the runtime's calls on their spans.
    pub fn with_content(self, content: bool) -> Self {
        self.edit(|options| options.content = content)
    }

    /// Hides fields of the arguments that are put on spans.
    pub fn with_mask(self, mask: Mask) -> Self {
        self.edit(|options| options.mask = mask)
    }

    /// Adds the attribute names of Microsoft Agent 365.
    pub fn with_agent_365(self, agent_365: bool) -> Self {
        self.edit(|options| options.agent_365 = agent_365)
    }

    /// Uses this provider of spans in place of the global one.
    #[cfg(feature = "opentelemetry")]
    pub fn with_tracer_provider<P>(self, provider: &P) -> Self
    where
        P: opentelemetry::trace::TracerProvider<Tracer: Send + Sync + 'static>,
        <P::Tracer as opentelemetry::trace::Tracer>::Span: Send + Sync + 'static,
    {
        let tracer = opentelemetry::global::BoxedTracer::new(Box::new(
            provider.tracer_with_scope(span::scope()),
        ));
        self.edit(|options| options.tracer = Some(Arc::new(tracer)))
    }

    /// Uses this provider of metrics in place of the global one.
    #[cfg(feature = "opentelemetry")]
    pub fn with_meter_provider(
        self,
        provider: &impl opentelemetry::metrics::MeterProvider,
    ) -> Self {
        self.edit(|options| options.meter = Some(provider.meter_with_scope(span::scope())))
    }
}
