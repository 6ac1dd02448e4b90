//! Spans, over the OpenTelemetry API.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use futures_util::future::Either;
use opentelemetry::context::FutureExt;
use opentelemetry::global::{self, BoxedTracer};
use opentelemetry::trace::{Link, SpanBuilder, Status, TraceContextExt, Tracer as _};
use opentelemetry::{InstrumentationScope, KeyValue, Value};

use super::{Telemetry, TraceParent, names};

/// A span's role.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SpanKind {
    /// Work within the process.
    #[default]
    Internal,
    /// A request to another process.
    Client,
    /// The handling of a request.
    Server,
    /// The sending of a message.
    Producer,
    /// The handling of a message.
    Consumer,
}

/// Where and when a [`ToolScope`](super::ToolScope)'s span is, if not here and now.
#[derive(Debug, Clone, Default)]
pub struct SpanSettings {
    pub(super) parent: Option<TraceParent>,
    start: Option<SystemTime>,
    end: Option<SystemTime>,
    kind: SpanKind,
    links: Vec<TraceParent>,
}

impl SpanSettings {
    /// An internal span that starts now, under the current one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the parent.
    pub fn with_parent(self, parent: TraceParent) -> Self {
        Self { parent: Some(parent), ..self }
    }

    /// Sets the start time.
    pub fn with_start(self, time: impl Into<SystemTime>) -> Self {
        Self { start: Some(time.into()), ..self }
    }

    /// Sets the end time.
    pub fn with_end(self, time: impl Into<SystemTime>) -> Self {
        Self { end: Some(time.into()), ..self }
    }

    /// Sets the kind.
    pub fn with_kind(self, kind: SpanKind) -> Self {
        Self { kind, ..self }
    }

    /// Adds a link to another span.
    pub fn with_link(mut self, to: TraceParent) -> Self {
        self.links.push(to);
        self
    }

    pub(super) fn under(parent: Option<&TraceParent>) -> Self {
        Self { parent: parent.cloned(), ..Self::default() }
    }

    pub(super) fn times(&self) -> (Option<SystemTime>, Option<SystemTime>) {
        (self.start, self.end)
    }
}

pub(super) fn scope() -> InstrumentationScope {
    static SCOPE: LazyLock<InstrumentationScope> = LazyLock::new(|| {
        InstrumentationScope::builder(names::SCOPE).with_version(env!("CARGO_PKG_VERSION")).build()
    });
    SCOPE.clone()
}

/// Starts the spans of one run. The first one shows whether anything listens; if nothing does,
/// the rest cost one load of a flag.
#[derive(Debug)]
pub(crate) struct Tracer {
    pub(super) telemetry: Telemetry,
    /// The global tracer, unless the options have one or want none.
    global: Option<BoxedTracer>,
    off: AtomicBool,
}

impl Tracer {
    pub(crate) fn new(telemetry: &Telemetry) -> Self {
        let options = &telemetry.0;
        let global =
            (!options.off && options.tracer.is_none()).then(|| global::tracer_with_scope(scope()));
        Self { telemetry: telemetry.clone(), global, off: AtomicBool::new(options.off) }
    }

    pub(crate) fn is_off(&self) -> bool {
        self.off.load(Ordering::Relaxed)
    }

    pub(crate) fn start(
        &self,
        parent: Option<&TraceParent>,
        kind: SpanKind,
        describe: impl FnOnce() -> (String, Vec<KeyValue>),
    ) -> Option<Span> {
        if self.is_off() {
            None
        } else {
            self.start_with(SpanSettings::under(parent).with_kind(kind), describe())
        }
    }

    pub(super) fn start_with(
        &self,
        settings: SpanSettings,
        (name, attributes): (impl Into<Cow<'static, str>>, Vec<KeyValue>),
    ) -> Option<Span> {
        use opentelemetry::trace::{Span as _, SpanKind as Kind};

        let tracer = self
            .telemetry
            .0
            .tracer
            .as_deref()
            .or(self.global.as_ref())
            .filter(|_| !self.is_off())?;
        let kind = match settings.kind {
            SpanKind::Internal => Kind::Internal,
            SpanKind::Client => Kind::Client,
            SpanKind::Server => Kind::Server,
            SpanKind::Producer => Kind::Producer,
            SpanKind::Consumer => Kind::Consumer,
        };
        let links = settings.links.iter().map(|to| Link::with_context(to.span_context())).collect();
        let mut builder = SpanBuilder::from_name(name)
            .with_kind(kind)
            .with_attributes(attributes)
            .with_links(links);
        builder.start_time = settings.start;
        let parent = match &settings.parent {
            Some(parent) => {
                opentelemetry::Context::current().with_remote_span_context(parent.span_context())
            }
            None => opentelemetry::Context::current(),
        };
        let span = tracer.build_with_context(builder, &parent);
        // A tracer that does nothing hands the parent back.
        let new = span.span_context().span_id() != parent.span().span_context().span_id();
        let place = TraceParent::of(span.span_context()).filter(|_| new);
        self.off.store(place.is_none(), Ordering::Relaxed);
        Some(Span { place: place?, context: parent.with_span(span), end: settings.end })
    }
}

/// A span that ends when it is dropped.
#[derive(Debug)]
pub struct Span {
    context: opentelemetry::Context,
    place: TraceParent,
    end: Option<SystemTime>,
}

impl Span {
    pub(super) fn describe(&self, (name, attributes): (String, Vec<KeyValue>)) {
        self.context.span().update_name(name);
        self.context.span().set_attributes(attributes);
    }
    /// The span, as the parent of others.
    pub fn trace_parent(&self) -> &TraceParent {
        &self.place
    }

    /// Sets an attribute.
    pub fn set(&self, key: &'static str, value: impl Into<Value>) {
        self.context.span().set_attribute(KeyValue::new(key, value));
    }

    /// Marks the span as failed.
    pub fn fail(&self, error_type: &str, message: &str) {
        self.set(names::ERROR_TYPE, error_type.to_owned());
        self.context.span().set_status(Status::error(message.to_owned()));
    }

    /// Makes the span the current one until the guard is dropped, so that log events join its trace.
    pub(crate) fn enter(&self) -> opentelemetry::ContextGuard {
        self.context.clone().attach()
    }

    /// Makes a span the current one whenever `work` is polled.
    pub(crate) fn around<F: Future>(
        span: Option<&Self>,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        match span {
            Some(span) => Either::Left(work.with_context(span.context.clone())),
            None => Either::Right(work),
        }
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        self.context.span().end_with_timestamp(self.end.unwrap_or_else(SystemTime::now));
    }
}
