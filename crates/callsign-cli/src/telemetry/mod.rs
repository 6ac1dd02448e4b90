//! Logs on standard error, and OTLP export.

mod log;
mod otlp;

use opentelemetry_appender_tracing::layer::OpenTelemetryTracingBridge;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::log::Stderr;
use self::otlp::Exporters;
use crate::app::Needs;

/// Installs the process's logger and exporters. Dropping what it gives flushes them.
pub(crate) fn install(needs: Needs) -> Exporters {
    let exporters =
        if needs.exporters { Exporters::from_environment() } else { Exporters::default() };
    // Only our own events are exported, since only they are scrubbed of secrets.
    let ours = Targets::new().with_target("callsign", Level::INFO);
    let bridge =
        exporters.logs().map(|logs| OpenTelemetryTracingBridge::new(logs).with_filter(ours));
    let subscriber = tracing_subscriber::registry().with(Stderr::layer(needs.threads)).with(bridge);
    _ = tracing::subscriber::set_global_default(subscriber);
    exporters
}
