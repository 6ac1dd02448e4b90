"""What `callsign wrap` with a SQLite ledger adds to a call, beside FastMCP's proxy."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import report
from processes import figures, memory_mib

ROUNDS = 15
APPROVALS = 20

Round = dict[str, dict[str, float]]


def install_fastmcp(peers: Path, cache: Path) -> Path:
    python, pins = cache / "fastmcp/bin/python", peers / "requirements/fastmcp.txt"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", cache / "fastmcp"], check=True)
    install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r"]
    subprocess.run([python, *install, pins], check=True)
    return python


def own_sync_microseconds(*command: str) -> float:
    """The median of the ledger's syncs, in a run of its own, since logging them takes time."""
    with tempfile.TemporaryFile("w+") as log:
        logging = os.environ | {"CALLSIGN_LOG": "callsign_store=trace"}
        subprocess.run(command, env=logging, stdout=subprocess.DEVNULL, stderr=log, check=True)
        log.seek(0)
        return statistics.median(map(float, re.findall(r"synced micros=(\d+)", log.read())))


def page_sync_microseconds(directory: str) -> float:
    """The least that a sync costs: one page, written over and over."""
    times = []
    with open(Path(directory, "sync"), "wb", buffering=0) as file:
        file.write(bytes(4096))
        for _ in range(1000):
            start = time.perf_counter()
            os.pwrite(file.fileno(), os.urandom(4096), 0)
            os.fdatasync(file.fileno())
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def evict(binary: Path) -> None:
    """Has the binary read from disk. As the linker leaves it, unused pages count as resident."""
    with binary.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def held_calls(build: str, callsign: list[str], upstream: list[str]) -> None:
    """The idle memory, and how long after `callsign approve` has exited a held call is answered."""
    command = [*callsign, "wrap", "--no-notify", "--ask", "write", "--", *upstream]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as gateway:
        assert gateway.stdout

        def send(method: str, **params: Any) -> None:
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            print(json.dumps(message), file=gateway.stdin, flush=True)

        for method in ("initialize", "tools/list"):
            send(method)
            gateway.stdout.readline()
        report.under(f"Gateway ({build}), idle memory", memory_mib(gateway.pid), "MiB", 25)
        times = []
        for _ in range(APPROVALS):
            send("tools/call", name="write", arguments={"a": 1, "b": 1})
            while not (calls := figures(*callsign, "calls", "list", "--state=waiting", "--json")):
                pass
            figures(*callsign, "approve", calls[0]["id"], "--json")
            start = time.perf_counter()
            assert json.loads(gateway.stdout.readline())["result"]["content"][0]["text"] == "2"
            times.append((time.perf_counter() - start) * 1e3)
    report.under(f"Gateway ({build}), slowest approval to arrive", max(times), "ms", 100)


def compare(rounds: list[Round], build: str, page_sync: float) -> None:
    def median(name: str, figure: str) -> float:
        return float(statistics.median(each[name][f"{figure}_us"] for each in rounds))

    def added(name: str, tool: str) -> float:
        return median(name, f"{tool}_p50") - median("direct", f"{tool}_p50")

    read, write, gateway = added(build, "read"), added(build, "write"), f"Gateway ({build})"
    measure = f"{gateway}, added to a read-only call"
    report.ahead(measure, read, "µs", "fastmcp", added("fastmcp", "read"), 10)
    report.note(f"{gateway}, added to a call with effects", write, "µs")
    for which, sync in (("its own two", median(build, "sync")), ("two one-page", page_sync)):
        measure = f"The same, less {which} syncs of {sync:.0f} µs"
        report.ahead(measure, write - 2 * sync, "µs", "fastmcp", added("fastmcp", "write"), 10)
    for tool, kind in (("read", "read-only"), ("write", "with effects")):
        ours, theirs = median(build, f"{tool}_p99"), median("fastmcp", f"{tool}_p50")
        report.ahead(f"{gateway}, p99, {kind}", ours, "µs", "fastmcp's median", theirs, 1)


def measure(binaries: dict[str, Path], peers: Path, cache: Path) -> None:
    """Each build, by its name, takes its turn in every round."""
    script = str(peers / "gateway.py")
    client = [sys.executable, script]
    fastmcp = [str(install_fastmcp(peers, cache)), script, "--fastmcp"]
    with tempfile.TemporaryDirectory() as directory:
        builds = {}
        for build, binary in binaries.items():
            evict(binary)
            builds[build] = [str(binary), "--store", f"sqlite://{directory}/{build}.db"]
        wraps = {build: [*callsign, "wrap", "--"] for build, callsign in builds.items()}
        commands = {"direct": [], **wraps, "fastmcp": fastmcp}
        rounds, page_syncs = [], []
        for _ in range(ROUNDS):
            rounds.append({name: figures(*client, *it)[0] for name, it in commands.items()})
            for build, wrap in wraps.items():
                rounds[-1][build]["sync_us"] = own_sync_microseconds(*client, *wrap)
            page_syncs.append(page_sync_microseconds(directory))
        for build, callsign in builds.items():
            compare(rounds, build, statistics.median(page_syncs))
            held_calls(build, callsign, [*client, "--upstream"])
