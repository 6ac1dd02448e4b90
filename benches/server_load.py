"""Streams many runs at once through `callsign serve` on SQLite, and checks that none is lost.

Each run takes two model turns and one MCP call. The model answers nobody until every run has
asked it, so all are in flight together.
"""

import asyncio
import json
import resource
import sys
import tempfile
from pathlib import Path

import report
import scripted_backend
from processes import figures, memory_mib, started


async def stream(address: str, token: str, number: int) -> bool:
    """Whether one run streamed its own answer to the end."""
    arguments = f'{{"n":{number}}}'
    body = json.dumps({"model": "assistant", "input": f"lookup {arguments}", "stream": True})
    host, port = address.split(":")
    reader, writer = await asyncio.open_connection(host, int(port))
    # HTTP/1.0 gets a body with no chunks, which ends with the connection.
    head = f"authorization: Bearer {token}\r\ncontent-length: {len(body)}"
    writer.write(f"POST /v1/responses HTTP/1.0\r\n{head}\r\n\r\n{body}".encode())
    lines = (await reader.read()).splitlines()
    writer.close()
    events = [json.loads(line[6:]) for line in lines if line.startswith(b"data: ")]
    text = "".join(e["delta"] for e in events if e["type"] == "response.output_text.delta")
    return text == f"Results: {arguments}" and events[-1]["type"] == "response.completed"


async def stream_all(address: str, token: str, runs: int) -> int:
    streams = asyncio.gather(*(stream(address, token, number) for number in range(runs)))
    return sum(await asyncio.wait_for(streams, 600))


def measure(binary: Path, runs: int) -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    backend = [sys.executable, scripted_backend.__file__, "--together", str(runs)]
    with tempfile.TemporaryDirectory() as directory, started(backend, directory) as (_, url):
        config = Path(directory, "callsign.toml")
        config.write_text(scripted_backend.config(url))
        serve = [str(binary), "serve", "--listen", "127.0.0.1:0", "--json"]
        with started(serve, directory) as (pid, line):
            server = json.loads(line)
            streamed = asyncio.run(stream_all(server["address"], server["token"], runs))
            peak = memory_mib(pid, "VmHWM")
        listing = f"--config={config}", "runs", "list", "--state=completed", "--json"
        recorded = len(figures(binary, *listing))
    if not streamed == recorded == runs:
        sys.exit(f"of {runs} runs, {streamed} were streamed whole and {recorded} recorded")
    report.under(f"{runs:,} streamed runs at once, none lost: peak memory", peak, "MiB", 200)


if __name__ == "__main__":
    measure(Path(sys.argv[1]).resolve(), int(sys.argv[2]))
