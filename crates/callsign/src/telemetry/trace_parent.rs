use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use opentelemetry::trace::{SpanContext, SpanId, TraceContextExt, TraceFlags, TraceState};

use crate::text::{put_digits, serde_as_text, write_ascii};

const HEX: &[u8; 16] = b"0123456789abcdef";

/// The text is not a W3C trace id or `traceparent`.
#[derive(Debug, Clone, thiserror::Error)]
#[error("not a W3C trace context")]
#[non_exhaustive]
pub struct ParseTraceError;

/// A field of exactly `digits` lower-case hexadecimal digits.
fn hex(text: Option<&str>, digits: usize) -> Result<u128, ParseTraceError> {
    let text = text.filter(|text| {
        text.len() == digits && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    });
    text.and_then(|text| u128::from_str_radix(text, 16).ok()).ok_or(ParseTraceError)
}

/// The id of a trace: 32 hexadecimal digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct TraceId(u128);

impl fmt::Display for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = [0; 32];
        put_digits(&mut text, HEX, self.0);
        write_ascii(f, &text)
    }
}

impl fmt::Debug for TraceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for TraceId {
    type Err = ParseTraceError;

    fn from_str(text: &str) -> Result<Self, ParseTraceError> {
        hex(Some(text), 32).map(Self)
    }
}

serde_as_text!(TraceId);

/// A span that others can be started under. As text it is a W3C `traceparent`.
///
/// Where a malformed one comes from outside, ignore it: the run then starts a new trace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TraceParent {
    trace: TraceId,
    span: u64,
    flags: u8,
    remote: bool,
    state: Option<Arc<str>>,
}

impl TraceParent {
    /// The current OpenTelemetry span. Under `tracing-opentelemetry` that is the current `tracing` span.
    pub fn current() -> Option<Self> {
        opentelemetry::Context::map_current(|current| Self::of(current.span().span_context()))
    }

    /// Attaches a W3C `tracestate`, unless it is malformed.
    pub fn with_state(self, tracestate: &str) -> Self {
        let state = TraceState::from_str(tracestate).ok().map(|state| state.header());
        let printable = |state: &String| {
            !state.is_empty() && state.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        };
        Self { state: state.filter(printable).map(Into::into), ..self }
    }

    /// The trace.
    pub fn trace_id(&self) -> TraceId {
        self.trace
    }

    /// The `tracestate` to send with it.
    pub fn state(&self) -> Option<&str> {
        self.state.as_deref()
    }

    /// A place in a new trace, for a run that has no span, so that upstreams still share one trace.
    pub(crate) fn mint() -> Self {
        let (trace, span) = (TraceId(rand::random::<u128>().max(1)), rand::random::<u64>().max(1));
        Self { trace, span, flags: TraceFlags::SAMPLED.to_u8(), remote: false, state: None }
    }

    pub(super) fn of(span: &SpanContext) -> Option<Self> {
        span.is_valid().then(|| Self {
            trace: TraceId(u128::from_be_bytes(span.trace_id().to_bytes())),
            span: u64::from_be_bytes(span.span_id().to_bytes()),
            flags: span.trace_flags().to_u8(),
            remote: span.is_remote(),
            state: Some(span.trace_state().header())
                .filter(|state| !state.is_empty())
                .map(Into::into),
        })
    }

    pub(super) fn span_context(&self) -> SpanContext {
        let state = self.state().and_then(|state| state.parse().ok()).unwrap_or_default();
        SpanContext::new(
            self.trace.0.into(),
            SpanId::from(self.span),
            TraceFlags::new(self.flags),
            self.remote,
            state,
        )
    }
}

impl fmt::Display for TraceParent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = *b"00-tttttttttttttttttttttttttttttttt-ssssssssssssssss-ff";
        put_digits(&mut text[3..35], HEX, self.trace.0);
        put_digits(&mut text[36..52], HEX, self.span.into());
        put_digits(&mut text[53..], HEX, self.flags.into());
        write_ascii(f, &text)
    }
}

impl FromStr for TraceParent {
    type Err = ParseTraceError;

    fn from_str(text: &str) -> Result<Self, ParseTraceError> {
        let mut fields = text.trim().split('-');
        let version = hex(fields.next(), 2)?;
        let (trace, span, flags) =
            (hex(fields.next(), 32)?, hex(fields.next(), 16)?, hex(fields.next(), 2)?);
        if version == 0xff || trace == 0 || span == 0 || (version == 0 && fields.next().is_some()) {
            return Err(ParseTraceError);
        }
        Ok(Self {
            trace: TraceId(trace),
            span: span as u64,
            flags: flags as u8,
            remote: true,
            state: None,
        })
    }
}

/// As the `traceparent`, followed by a space and the `tracestate` if there is one.
impl serde::Serialize for TraceParent {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.state() {
            Some(state) => serializer.collect_str(&format_args!("{self} {state}")),
            None => serializer.collect_str(self),
        }
    }
}

impl<'de> serde::Deserialize<'de> for TraceParent {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let (parent, state) = text.split_once(' ').unwrap_or((&text, ""));
        Ok(parent.parse::<Self>().map_err(serde::de::Error::custom)?.with_state(state))
    }
}
