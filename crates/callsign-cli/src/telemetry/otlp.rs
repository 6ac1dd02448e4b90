//! Exports traces, metrics and logs as the standard `OTEL_*` variables say.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use opentelemetry::{Key, KeyValue, global};
use opentelemetry_otlp::{
    ExporterBuildError, LogExporter, MetricExporter, Protocol, SpanExporter, WithExportConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::logs::SdkLoggerProvider;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;

use crate::output;
use crate::system::variable;

/// The longest that a collector can hold up the exit.
const FLUSH_TIME: Duration = Duration::from_secs(2);

/// The providers of the signals that are exported. Each sends from a thread of its own, through a
/// bounded queue, so a dead or slow collector loses telemetry and delays no call.
#[derive(Default)]
pub(crate) struct Exporters {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
    logs: Option<SdkLoggerProvider>,
}

impl Exporters {
    /// Starts those that the environment asks for, and makes them the global providers.
    pub(super) fn from_environment() -> Self {
        let traces = exporter("TRACES", |protocol| {
            SpanExporter::builder().with_http().with_protocol(protocol).build()
        })
        .map(|spans| {
            SdkTracerProvider::builder()
                .with_resource(resource())
                .with_batch_exporter(spans)
                .build()
        });
        let metrics = exporter("METRICS", |protocol| {
            MetricExporter::builder().with_http().with_protocol(protocol).build()
        })
        .map(|points| {
            SdkMeterProvider::builder()
                .with_resource(resource())
                .with_periodic_exporter(points)
                .build()
        });
        let logs = exporter("LOGS", |protocol| {
            LogExporter::builder().with_http().with_protocol(protocol).build()
        })
        .map(|events| {
            SdkLoggerProvider::builder()
                .with_resource(resource())
                .with_batch_exporter(events)
                .build()
        });
        traces.iter().cloned().for_each(global::set_tracer_provider);
        metrics.iter().cloned().for_each(global::set_meter_provider);
        Self { traces, metrics, logs }
    }

    pub(super) fn logs(&self) -> Option<&SdkLoggerProvider> {
        self.logs.as_ref()
    }
}

impl Drop for Exporters {
    fn drop(&mut self) {
        let deadline = Instant::now() + FLUSH_TIME;
        let flushes = [
            ("traces", self.traces.take().map(|traces| aside(move || traces.force_flush()))),
            ("metrics", self.metrics.take().map(|metrics| aside(move || metrics.force_flush()))),
            ("logs", self.logs.take().map(|logs| aside(move || logs.force_flush()))),
        ];
        let lost = flushes.into_iter().filter_map(|(signal, flush)| {
            let flushed = flush?.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            (!matches!(flushed, Ok(Ok(())))).then_some(signal)
        });
        let lost: Vec<&str> = lost.collect();
        if !lost.is_empty() {
            output::warning(format!(
                "the OTLP collector did not take the last {}",
                lost.join(", ")
            ));
        }
    }
}

/// Flushes on a thread that the exit need not wait for.
fn aside(flush: impl FnOnce() -> OTelSdkResult + Send + 'static) -> mpsc::Receiver<OTelSdkResult> {
    let (done, flushed) = mpsc::channel();
    _ = std::thread::Builder::new().spawn(move || done.send(flush()));
    flushed
}

/// The exporter of a signal, if one is asked for. A bad setting is a warning, and stops no call.
fn exporter<E>(
    signal: &str,
    build: impl FnOnce(Protocol) -> Result<E, ExporterBuildError>,
) -> Option<E> {
    let built = protocol(signal)
        .transpose()?
        .and_then(|protocol| build(protocol).map_err(|error| error.to_string()));
    built
        .inspect_err(|problem| {
            output::warning(format!("{} are not exported: {problem}", signal.to_lowercase()))
        })
        .ok()
}

/// How to export a signal. It is exported only if it has an endpoint, or its exporter is `otlp`.
fn protocol(signal: &str) -> Result<Option<Protocol>, String> {
    let setting = |name: &str| {
        variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}"))
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
    };
    let lowercase = |value: String| value.trim().to_lowercase();
    if variable("OTEL_SDK_DISABLED").map(lowercase).as_deref() == Some("true") {
        return Ok(None);
    }
    match variable(&format!("OTEL_{signal}_EXPORTER")).map(lowercase).as_deref() {
        None if setting("ENDPOINT").is_some() => {}
        None | Some("none") => return Ok(None),
        Some(names) if names.split(',').any(|name| name.trim() == "otlp") => {}
        Some(other) => {
            return Err(format!("OTEL_{signal}_EXPORTER can be otlp or none, not {other}"));
        }
    }
    match setting("PROTOCOL").map(lowercase).as_deref() {
        None | Some("http/protobuf") => Ok(Some(Protocol::HttpBinary)),
        Some("http/json") => Ok(Some(Protocol::HttpJson)),
        Some(other) => {
            Err(format!("the OTLP protocol can be http/protobuf or http/json, not {other}"))
        }
    }
}

/// The environment's resource. Unless that names the service, it is Callsign.
fn resource() -> Resource {
    let name = Resource::builder().build().get(&Key::new("service.name"));
    if name.is_some_and(|name| !name.as_str().starts_with("unknown_service")) {
        return Resource::builder().build();
    }
    let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
    Resource::builder().with_service_name("callsign").with_attribute(version).build()
}
