"""A folder with a config for a model and the reference filesystem server."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest

CONFIG = """
[store]
url = "sqlite://ledger.db"

[models.main]
api = "openai-chat"
base_url = "{url}"
model = "smol"
temperature = 0
max_tokens = 80

# The model is so small that it repeats a call for as long as it may make one.
[models.closing]
api = "openai-chat"
base_url = "{url}"
model = "smol"
max_tokens = 8
extra_body = {{ tool_choice = "none" }}

# `tee` keeps what the server was sent, which is a record of effects apart from the ledger.
[servers.files]
command = "sh"
args = ["-c", "tee -a ../sent.jsonl | mcp-server-filesystem ."]
cwd = "notes"

[agents.assistant]
model = "main"
tools = ["files.write_file"]

[[rules]]
tools = ["files.*"]
when = "!tool.read_only"
action = "ask"
metadata = {{ reason = "protected" }}
"""


class Project:
    prompt = 'Write "hello" to the file note.txt.'

    def __init__(self, folder: Path, model_url: str) -> None:
        self.folder = folder
        self.binary = os.environ["CALLSIGN_BIN"]
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder), "TERM": "xterm"}
        (folder / "notes").mkdir()
        (folder / "callsign.toml").write_text(CONFIG.format(url=model_url))

    def run(self, *args: str, status: int = 0) -> list[Any]:
        """Runs the binary with --json, and gives its lines."""
        command = [self.binary, "--json", *args]
        ran = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True, check=False
        )
        assert ran.returncode == status, ran.stdout + ran.stderr
        return [json.loads(line) for line in ran.stdout.splitlines()]

    def tool_calls(self) -> list[Any]:
        sent = map(json.loads, (self.folder / "sent.jsonl").read_text().splitlines())
        return [message["params"] for message in sent if message.get("method") == "tools/call"]

    def notes(self) -> dict[str, str]:
        return {note.name: note.read_text() for note in (self.folder / "notes").iterdir()}


@pytest.fixture
def project(tmp_path: Path, model_url: str) -> Project:
    return Project(tmp_path, model_url)
