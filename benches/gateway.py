"""usage: gateway.py PEERS_DIR CALLSIGN [FASTMCP_PYTHON]

Runs the `gateway.py` of PEERS_DIR directly, through `callsign wrap` with a SQLite ledger and, given
a Python that has `fastmcp`, through FastMCP's proxy. Then measures a disk sync, the gateway's idle
memory, and how long after `callsign approve` has exited a held call is answered. Linux only.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

APPROVALS = 20


def output(*command: str) -> Any:
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout or "null")


def sync_microseconds(directory: str) -> int:
    times = []
    with open(Path(directory, "sync"), "wb", buffering=0) as file:
        file.write(bytes(4096))
        for _ in range(200):
            start = time.perf_counter()
            os.pwrite(file.fileno(), os.urandom(4096), 0)
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - start)
    return round(statistics.median(times) * 1e6)


def held_calls(callsign: str, upstream: list[str]) -> dict[str, float]:
    command = [callsign, "wrap", "--no-notify", "--ask", "write", "--", *upstream]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as gateway:
        assert gateway.stdout

        def send(method: str, **params: Any) -> None:
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            print(json.dumps(message), file=gateway.stdin, flush=True)

        for method in ("initialize", "tools/list"):
            send(method)
            gateway.stdout.readline()
        status = Path(f"/proc/{gateway.pid}/status").read_text()
        idle_kib = int(status.partition("VmRSS:")[2].split()[0])
        times = []
        for _ in range(APPROVALS):
            send("tools/call", name="write", arguments={"a": 1, "b": 1})
            while not (call := output(callsign, "calls", "list", "--state", "waiting", "--json")):
                pass
            output(callsign, "approve", call["id"], "--json")
            start = time.perf_counter()
            assert json.loads(gateway.stdout.readline())["result"]["content"][0]["text"] == "2"
            times.append((time.perf_counter() - start) * 1e3)
    return {
        "idle_rss_mib": round(idle_kib / 1024, 1),
        "approval_p50_ms": round(statistics.median(times), 1),
        "approval_max_ms": round(max(times), 1),
    }


def main(peers: str, callsign: str, fastmcp_python: str | None = None) -> None:
    script = str(Path(peers, "gateway.py").resolve())
    gateways = {"direct": [], "callsign": [callsign, "wrap", "--"]}
    if fastmcp_python:
        gateways["fastmcp"] = [fastmcp_python, script, "--fastmcp"]
    with tempfile.TemporaryDirectory() as directory:
        os.environ["CALLSIGN_STORE"] = f"sqlite://{directory}/ledger.db"
        for name, command in gateways.items():
            print(
                json.dumps({"gateway": name} | output(sys.executable, script, *command)), flush=True
            )
        held = held_calls(callsign, [sys.executable, script, "--upstream"])
        print(json.dumps({"fdatasync_us": sync_microseconds(directory)} | held))


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
