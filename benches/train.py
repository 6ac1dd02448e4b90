"""Puts the `callsign` on PATH through its main jobs, for a profile-guided build.

The compiler takes whatever does not run here to be rare, and makes it small rather than fast.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import scripted_backend
import server_load
from processes import figures

ROOT = Path(__file__).resolve().parent.parent
CALLS = 3000


def gateway(callsign: list[str]) -> None:
    upstream = [sys.executable, scripted_backend.__file__, "--stdio"]
    command, pipe = [*callsign, "wrap", "--", *upstream], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:

        def ask(number: int, method: str, **params: Any) -> Any:
            assert process.stdout
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())["result"]

        ask(0, "initialize", protocolVersion="2025-11-25", capabilities={})
        ask(0, "tools/list")
        for number in range(CALLS):
            name = "lookup" if number % 2 else "delete"
            arguments = {"number": number} | ({} if number % 3 else {"text": "a word " * 20})
            result = ask(number, "tools/call", name=name, arguments=arguments)
            assert json.loads(result["content"][0]["text"]) == arguments
    assert len(figures(*callsign, "calls", "list", f"--limit={CALLS}", "--json")) == CALLS


def retrieval(callsign: list[str], folder: Path) -> None:
    """Indexes the manual, and asks for each page by its headings."""
    index, queries, qrels = (folder / name for name in ("index", "queries.tsv", "qrels"))
    figures(*callsign, "index", ROOT / "docs", "--into", index, "--json")
    headings = [
        (page.name, line.strip("# "))
        for page in (ROOT / "docs").glob("*.md")
        for line in page.read_text().splitlines()
        if line.startswith("## ")
    ]
    queries.write_text("".join(f"{n}\t{text}\n" for n, (_, text) in enumerate(headings)))
    qrels.write_text("".join(f"{n} 0 {page} 1\n" for n, (page, _) in enumerate(headings)))
    figures(*callsign, "eval", "--index", index, "--queries", queries, "--qrels", qrels, "--json")


def main() -> None:
    binary = shutil.which("callsign") or sys.exit("there is no `callsign` on PATH")
    with tempfile.TemporaryDirectory() as directory:
        callsign = [binary, "--store", f"sqlite://{directory}/ledger.db"]
        gateway(callsign)
        retrieval(callsign, Path(directory))
    server_load.measure(Path(binary), 300)


if __name__ == "__main__":
    main()
