"""The agent loop, beside five Python frameworks and rig."""

import shutil
import subprocess
from pathlib import Path

import report
from processes import figures

WORKLOADS = ("single", "wide", "deep20", "deep200", "pause")
FRAMEWORKS = ("agent_framework", "autogen", "langgraph", "openai_agents", "pydantic_ai")
CPU, WALL = "cpu_us_per_call", "wall_us_per_call"


def build_rig(peers: Path, cache: Path) -> Path:
    project = shutil.copytree(
        peers / "rig", cache / "rig", copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    project.chmod(0o755)
    build = ["cargo", "build", "--release", "--quiet", "--target-dir", "target"]
    subprocess.run(build, cwd=project, check=True)
    return project / "target/release/bench-rig"


def in_memory(bench: Path, peers: Path, cache: Path) -> None:
    rig = {line["workload"]: line[WALL] for line in figures(build_rig(peers, cache))}
    cpu = {}
    for workload in WORKLOADS:
        lines = figures(peers / "run", *FRAMEWORKS, workload)
        theirs, best = min((line[CPU], line["peer"]) for line in lines if line["supported"])
        cpu[workload] = figures(bench, "memory", workload)[0][CPU]
        report.ahead(f"CPU, in memory, `{workload}`", cpu[workload], "µs", best, theirs, 25)
        if workload in rig:
            report.ahead("", cpu[workload], "µs", "rig", rig[workload], 4)
    report.growth("CPU, in memory, 200 turns", cpu["deep200"], "µs", "20", cpu["deep20"], 1.2)
    report.under("CPU for tracing", figures(bench, "tracing")[0]["tracing_us_per_call"], "µs", 1)


def on_sqlite(bench: Path, peers: Path) -> None:
    ours, theirs = {}, {}
    for workload in ("single", "deep20"):
        [theirs[workload]] = figures(peers / "run", "langgraph_sqlite", workload)
        [ours[workload]] = figures(bench, "sqlite", workload)
        measure = f"CPU, SQLite, `{workload}`"
        report.ahead(measure, ours[workload][CPU], "µs", "langgraph", theirs[workload][CPU], 20)
    short, [long] = ours["deep20"], figures(bench, "sqlite", "deep200")
    report.growth("CPU, SQLite, 200 turns", long[CPU], "µs", "20", short[CPU], 1.2)
    size = "bytes_per_call"
    report.growth("Ledger size, 200 turns", long[size], "bytes", "20", short[size], 1.05)

    [rates], best = figures(bench, "throughput"), 1e6 / min(line[WALL] for line in theirs.values())
    measure = "Durable calls, 256 runs at once"
    report.ahead(measure, rates["calls_per_second"], "/s", "langgraph", best, 50, rate=True)
    report.note("The disk's own syncs", rates["disk_syncs_per_second"], "/s")
