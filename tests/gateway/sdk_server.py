"""A server on the official Python SDK, which speaks both eras. With a port it serves HTTP."""

import sys
from typing import Annotated, Any

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel, Field

server = MCPServer("python-sdk")


class Person(BaseModel):
    name: str


def ask_name() -> Elicit[Person]:
    return Elicit("Who is there?", Person)


@server.tool()
def greet(person: Annotated[Person, Resolve(ask_name)]) -> str:
    """Asks the user's name, and greets them."""
    return f"Hello, {person.name}!"


@server.tool()
async def observe(
    region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})],
    ctx: Context[Any, Any],
) -> dict[str, Any]:
    """Tells what came with the call."""
    await ctx.report_progress(1, 2)
    return {
        "region": region,
        "version": ctx.protocol_version,
        "meta": dict(ctx.request_context.meta or {}),
        "traceparent": (ctx.headers or {}).get("traceparent"),
    }


@server.tool()
async def grow(ctx: Context[Any, Any]) -> str:
    """Adds a tool."""
    server.add_tool(lambda: "New.", name="grown")
    await ctx.notify_tools_changed()
    await ctx.session.send_tool_list_changed()
    return "Grown."


if __name__ == "__main__":
    if len(sys.argv) > 1:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
