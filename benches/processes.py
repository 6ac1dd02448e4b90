"""Runs the programs that are measured. Memory is read from /proc, so this needs Linux."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def figures(*command: str | Path) -> list[dict[str, Any]]:
    """The JSON lines that a command prints."""
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return [json.loads(line) for line in printed.splitlines()]


@contextmanager
def started(command: list[str], directory: str | Path) -> Iterator[tuple[int, str]]:
    """A process's id and the first line that it prints."""
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            yield process.pid, process.stdout.readline().strip()
        finally:
            process.terminate()


def memory_mib(pid: int, field: str = "VmRSS") -> float:
    """A process's resident memory, or with `VmHWM` its peak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) / 1024
