"""What a ledger full of waiting calls costs `callsign serve` and the command line."""

import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from urllib.request import HTTPCookieProcessor, Request, build_opener

import report
import scripted_backend
from processes import figures, memory_mib, started

FEW, MANY = 1000, 1_000_000
STARTS = 21
# Long enough for the server's upkeep to have gone round twice.
SETTLE_SECONDS = 6


def milliseconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1e3


def visit(binary: Path, folder: Path) -> dict[str, float]:
    """Starts a server, opens its inbox and approves one call."""
    browser, start = build_opener(HTTPCookieProcessor), time.perf_counter()
    with started([str(binary), "serve", "--listen=127.0.0.1:0", "--json"], folder) as (_, line):
        server = json.loads(line)
        browser.open(f"{server['url']}/readyz").read()
        times = {"start-up": (time.perf_counter() - start) * 1e3}
        # Signing in leads to the inbox.
        link = server["sign_in_link"]
        times["first inbox page"] = milliseconds(lambda: browser.open(link).read())
        headers = {"authorization": f"Bearer {server['token']}", "content-type": "application/json"}
        calls = Request(f"{server['url']}/v1/calls?state=waiting&limit=1", headers=headers)
        [call] = json.load(browser.open(calls))["data"]
        url = f"{server['url']}/v1/calls/{call['id']}/verdict"
        verdict = Request(url, b'{"decision":"approve"}', headers)
        times["one approval"] = milliseconds(lambda: browser.open(verdict).read())
    return times


def resident_mib(binary: Path, folder: Path) -> float:
    with started([str(binary), "serve", "--listen=127.0.0.1:0", "--json"], folder) as (pid, line):
        build_opener(HTTPCookieProcessor).open(json.loads(line)["sign_in_link"]).read()
        time.sleep(SETTLE_SECONDS)
        return memory_mib(pid)


def measure(binary: Path, bench: Path) -> None:
    backend = [sys.executable, scripted_backend.__file__]
    with tempfile.TemporaryDirectory() as directory, started(backend, directory) as (_, url):
        folders = {count: Path(directory, str(count)) for count in (0, FEW, MANY)}
        for count, folder in folders.items():
            figures(bench, "fill", folder / "ledger.db", str(count))
            # With the runs' own owner and agent, so that the server resumes what is approved.
            config = 'name = "bench"\n' + scripted_backend.config(url, "adder")
            (folder / "callsign.toml").write_text(config)
        more = resident_mib(binary, folders[MANY]) - resident_mib(binary, folders[0])
        report.under("1,000,000 waiting: more memory than with none", more, "MiB", 50)
        visits = [[visit(binary, folders[count]) for count in (FEW, MANY)] for _ in range(STARTS)]
        for name in visits[0][0]:
            few, many = (statistics.median(pair[side][name] for pair in visits) for side in (0, 1))
            report.growth(f"1,000,000 waiting: {name}", many, "ms", "1,000", few, 2)
        config = f"--config={folders[MANY]}/callsign.toml"
        listing = [str(binary), config, "calls", "list", "--limit=50", "--json"]
        times = [milliseconds(lambda: figures(*listing)) for _ in range(STARTS)]
        report.under("1,000,000 waiting: `calls list`", statistics.median(times), "ms", 30)
