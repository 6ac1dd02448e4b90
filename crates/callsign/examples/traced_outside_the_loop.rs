//! Traces a tool that some other framework runs, with no runtime and no ledger.

use callsign::BoxError;
use callsign::telemetry::{AgentDetails, ToolCallDetails, ToolScope};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider};
use serde_json::json;

fn main() -> Result<(), BoxError> {
    // An application would install an OTLP exporter here.
    let exporter = InMemorySpanExporter::default();
    opentelemetry::global::set_tracer_provider(
        SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build(),
    );

    let call = ToolCallDetails::new("weather")
        .with_provider_call_id("call-1")
        .with_arguments(json!({"city": "Oslo"}));
    let scope = ToolScope::builder(call).agent(AgentDetails::new("travel")).start();
    scope.record_response(json!({"celsius": -4}));
    drop(scope);

    let span = exporter.get_finished_spans()?.pop().ok_or("no span was exported")?;
    for attribute in &span.attributes {
        println!("{} = {}", attribute.key, attribute.value);
    }
    assert_eq!(span.name, "execute_tool weather");
    Ok(())
}
