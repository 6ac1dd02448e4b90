"""Prints the spans that Agent 365's SDK makes for the inputs of the Rust test."""

import json
import os

from microsoft_agents_a365.observability import core
from microsoft_agents_a365.observability.core.models.service_endpoint import ServiceEndpoint
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

os.environ["ENABLE_OBSERVABILITY"] = "true"
exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)

request = core.Request(conversation_id="c-1", channel=core.Channel("teams", "link"))
user = core.UserDetails("ada", "ada@example.com", "Ada", "10.0.0.1")
agent = core.AgentDetails(
    agent_id="a-1",
    agent_name="support",
    agent_description="Helps.",
    agentic_user_id="u-1",
    agentic_user_email="bot@example.com",
    agent_blueprint_id="b-1",
    agent_platform_id="p-1",
    tenant_id="t-1",
    icon_uri="icon.png",
    provider_name="openai",
    agent_version="2",
    agent_type="Foundry",
)
for port, cancelled in [(443, False), (8443, True)]:
    endpoint = ServiceEndpoint("crm.test", port)
    call = core.ToolCallDetails("lookup", "q=x", "call-1", "Finds.", "datastore", endpoint)
    with core.ExecuteToolScope.start(request, call, agent, user) as scope:
        if cancelled:
            scope.record_cancellation()
        else:
            scope.record_response({"hits": 2})


def text(key, value):
    """The value as text, with JSON made compact."""
    if key == "gen_ai.tool.call.result":
        return json.dumps(json.loads(value), separators=(",", ":"))
    return str(value)


def describe(span):
    """The span, without the attributes that name the SDK itself."""
    attributes = span.attributes.items()
    return {
        "name": span.name,
        "kind": span.kind.name,
        "failed": not span.status.is_ok,
        "attributes": {k: text(k, v) for k, v in attributes if not k.startswith("telemetry.sdk.")},
    }


print(json.dumps([describe(span) for span in exporter.get_finished_spans()]))
