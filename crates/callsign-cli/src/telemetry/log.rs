//! Writes log events to standard error, one escaped line each.

use std::fmt::{Debug, Write};

use callsign::Timestamp;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::output::{self, escape};
use crate::system;

pub(super) struct Stderr {
    /// Whether lines start with the time, the level and the target.
    stamped: bool,
}

impl Stderr {
    /// Shows warnings, or what `CALLSIGN_LOG` asks for.
    pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(is_service: bool) -> impl Layer<S> {
        let asked = system::variable("CALLSIGN_LOG").and_then(|filter| {
            filter
                .parse::<Targets>()
                .inspect_err(|error| output::warning(format!("CALLSIGN_LOG: {error}")))
                .ok()
        });
        Self { stamped: is_service || asked.is_some() }
            .with_filter(asked.unwrap_or_else(|| Targets::new().with_default(Level::WARN)))
    }
}

impl<S: Subscriber> Layer<S> for Stderr {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| match field.name() {
            "message" => text.insert_str(0, &format!("{value:?}")),
            name => _ = write!(text, " {name}={value:?}"),
        });
        let (text, level, target) =
            (escape::line(&text), *event.metadata().level(), event.metadata().target());
        match level {
            _ if self.stamped => {
                output::note(format!("{} {level} {target}: {text}", Timestamp::now()))
            }
            Level::ERROR => output::error(text),
            _ => output::warning(text),
        }
    }
}
