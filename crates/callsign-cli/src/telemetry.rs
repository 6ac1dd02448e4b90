//! Logs on standard error.

use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::system;

/// Flushes when it is dropped.
pub(crate) struct Flush;

pub(crate) fn install(_exporters: bool) -> Flush {
    let chosen = system::variable("CALLSIGN_LOG").and_then(|filter| filter.parse().ok());
    let filter = chosen.unwrap_or_else(|| Targets::new().with_default(tracing::Level::WARN));
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_filter(filter))
        .init();
    Flush
}
