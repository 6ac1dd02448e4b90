"""Streams many runs at once through `callsign serve` on SQLite, and checks that none is lost.

Each run takes two model turns and one MCP call. The model answers nobody until every run has
asked it, so all are in flight together. It prints one JSON object. Linux only.
"""

import argparse
import asyncio
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import scripted_backend


@contextmanager
def started(command: list[str], directory: str) -> Iterator[tuple[int, str]]:
    """A process's id and the first line that it prints."""
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield process.pid, process.stdout.readline().strip()
        finally:
            process.terminate()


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


def peak_mib(pid: int) -> float:
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").open())
    return round(int(fields["VmHWM"].split()[0]) / 1024, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the callsign binary")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--max-mib", type=float, default=200, help="fail above this peak memory")
    options = parser.parse_args()
    binary, runs = str(options.binary.resolve()), options.runs
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    backend = [sys.executable, scripted_backend.__file__, "--together", str(runs)]
    with tempfile.TemporaryDirectory() as directory, started(backend, directory) as (_, url):
        Path(directory, "callsign.toml").write_text(scripted_backend.config(url))
        serve = [binary, "serve", "--listen", "127.0.0.1:0", "--json"]
        with started(serve, directory) as (pid, line):
            server, began = json.loads(line), time.monotonic()
            streamed = asyncio.run(stream_all(server["address"], server["token"], runs))
            seconds, peak = round(time.monotonic() - began, 2), peak_mib(pid)
        listing = [binary, "runs", "list", "--state", "completed", "--json"]
        recorded = len(subprocess.check_output(listing, cwd=directory).splitlines())

    counts = {"runs": runs, "streamed": streamed, "recorded": recorded}
    print(json.dumps(counts | {"seconds": seconds, "peak_mib": peak}))
    sys.exit(0 if streamed == recorded == runs and peak < options.max_mib else 1)


if __name__ == "__main__":
    main()
