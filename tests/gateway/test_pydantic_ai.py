import asyncio

from conftest import BIN
from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.function import FunctionModel


def test_an_agents_call_is_held_approved_from_the_command_line_and_completed(callsign):
    note = callsign.home / "note.txt"

    def scripted_model(messages, info):
        if len(messages) == 1:
            return ModelResponse(
                [ToolCallPart("write_file", {"path": str(note), "content": "hello"})]
            )
        return ModelResponse([TextPart(str(messages[-1].parts[0].content))])

    def approve():
        call = callsign.waiting()
        assert call["arguments"]["content"] == "hello" and not note.exists()
        callsign.run("approve", call["id"])

    async def main():
        args = ["wrap", "--ask", "write_*", "--", "mcp-server-filesystem", str(callsign.home)]
        agent = Agent(
            FunctionModel(scripted_model),
            toolsets=[MCPToolset(StdioTransport(BIN, args, env=callsign.env))],
        )
        result, _ = await asyncio.gather(agent.run("Write the note."), asyncio.to_thread(approve))
        return result.output

    assert "Successfully wrote" in asyncio.run(main())
    assert note.read_text() == "hello"
    [call] = callsign.run("calls", "list")
    assert (call["state"], call["attempts"]) == ("completed", 1)
