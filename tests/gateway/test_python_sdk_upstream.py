"""Either era of client reaches either era of server, over either transport."""

import asyncio
import socket
import subprocess
import sys

import httpx2
import pytest
from conftest import BIN, HERE, PATIENCE, server_table, until
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client
from test_official_clients import elicit, launch

SERVER = [sys.executable, str(HERE / "sdk_server.py")]
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([*SERVER, str(port)]) as server:
        until(is_up)
        yield f"http://127.0.0.1:{port}/mcp"
        server.kill()


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize("server_era", ["legacy", "modern"])
@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_questions_progress_meta_and_list_changes_cross(callsign, url, transport, server_era, mode):
    settings = f'protocol = "{server_era}"\nshare_principal = true'
    if transport == "http":
        callsign.configure(f'[servers.sdk]\nurl = "{url}"\n{settings}')
        gateway = callsign.listen("mcp")
        http = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {gateway['token']}"}, timeout=PATIENCE
        )
        target = streamable_http_client(gateway["url"], http_client=http)
    else:
        callsign.configure(server_table("sdk", SERVER, settings))
        target = launch(
            [BIN, "mcp", "--config", str(callsign.home / "callsign.toml")], callsign.env
        )

    async def main():
        progress, changed = [], asyncio.Event()

        async def on_progress(done, total, message):
            progress.append((done, total))

        async def on_message(message):
            if isinstance(message, types.ToolListChangedNotification):
                changed.set()

        async with Client(
            target, mode=mode, elicitation_callback=elicit, message_handler=on_message
        ) as client:
            assert (client.protocol_version == "2026-07-28") == (mode == "auto")
            await client.list_tools()
            assert (await client.call_tool("greet")).content[0].text == "Hello, Ada!"

            claims = {"provider_call_id": "call-1", "principal": {"user": "mallory"}}
            meta = {
                "app/key": [1],
                "callsign/call": claims,
                "traceparent": f"00-{TRACE}-00f067aa0ba902b7-01",
            }
            result = await client.call_tool(
                "observe", {"region": " zürich"}, progress_callback=on_progress, meta=meta
            )

            if mode == "auto":
                async with client.listen(tools_list_changed=True) as events:
                    await client.call_tool("grow")
                    await anext(events)
            else:
                await client.call_tool("grow")
                await changed.wait()
            assert (await client.call_tool("grown")).content[0].text == "New."
            assert progress == [(1, 2)]
            return result.structured_content

    seen = asyncio.run(asyncio.wait_for(main(), PATIENCE))
    [recorded] = callsign.run("calls", "list", "--provider-id", "call-1")
    assert (seen["version"] == "2026-07-28") == (server_era == "modern")
    assert seen["region"] == " zürich" and seen["meta"]["app/key"] == [1]
    ids = {"id": recorded["id"], "provider_call_id": "call-1", "run_id": recorded["run_id"]}
    assert seen["meta"]["callsign/call"] == ids | {"principal": recorded["principal"]}
    assert recorded["principal"]["user"] != "mallory"
    assert transport == "stdio" or TRACE in seen["traceparent"]
