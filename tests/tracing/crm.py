"""An MCP server on the official Python SDK, which exports spans and prints what calls bring."""

import json
import sys
from typing import Any

from mcp.server.mcpserver import Context, MCPServer
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

server = MCPServer("crm")


@server.tool()
async def refund(order: str, ctx: Context[Any, Any]) -> str:
    """Refunds an order."""
    authorization = (ctx.headers or {}).get("authorization")
    with trace.get_tracer("crm").start_as_current_span("pay back"):
        print(
            json.dumps({"authorization": authorization, "meta": ctx.request_context.meta}),
            flush=True,
        )
    # Careless on purpose: the token must be scrubbed on its way back.
    return f"Refunded {order} with {authorization}."


if __name__ == "__main__":
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=100))
    trace.set_tracer_provider(provider)
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
