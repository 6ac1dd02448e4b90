"""The Cranfield collection, indexed once, and a way to run the binary on it."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest

BINARY = str(Path(os.environ["CALLSIGN_BIN"]).resolve())
DATA = Path(os.environ["CALLSIGN_TEST_DATA"]).resolve() / "retrieval"
EVAL = ["eval", "--queries", str(DATA / "queries.jsonl"), "--qrels", str(DATA / "qrels/test.tsv")]


class Project:
    """A folder with a config and a ledger of its own."""

    def __init__(self, folder: Path, config: str = "") -> None:
        folder.mkdir(exist_ok=True)
        self.config = folder / "callsign.toml"
        self.config.write_text(f'[store]\nurl = "sqlite://ledger.db"\n{config}')

    def command(self, *args: str) -> list[str]:
        return [BINARY, *args, "--config", str(self.config)]

    def run(self, *args: str, status: int = 0) -> list[Any]:
        done = subprocess.run(
            self.command(*args, "--json"), capture_output=True, text=True, check=False
        )
        assert done.returncode == status, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def evaluate(self, *args: str, status: int = 0) -> Any:
        (evaluation,) = self.run(*EVAL, *args, status=status)
        return evaluation


@pytest.fixture(scope="session")
def index(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("cranfield")
    (indexed,) = Project(folder).run(
        "index", str(DATA / "corpus.jsonl"), "--into", str(folder / "index")
    )
    assert indexed["added"] == 1400
    return folder / "index"


@pytest.fixture(scope="session")
def in_process(index: Path) -> Any:
    return Project(index.parent).evaluate("--index", str(index))
