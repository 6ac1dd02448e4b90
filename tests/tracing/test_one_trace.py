"""A team's run goes through a sub-agent, memory and an MCP server, and pauses, all in one trace.

It needs a network namespace of its own, which the suite gives it, and so its ports are fixed.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

PHOENIX, CRM, MODEL = 6006, 8001, 8002
TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TOKEN = "ada-7c1e55d0b9"
CONFIG = f"""
[store]
url = "sqlite://ledger.db"

[telemetry]
content = true

[models.main]
api = "openai-chat"
base_url = "http://127.0.0.1:{MODEL}/v1"
model = "script"
stream = false

[servers.crm]
url = "http://127.0.0.1:{CRM}/mcp"
credential = "crm"
share_principal = true
share_context = ["region"]

[agents.clerk]
model = "main"
tools = ["crm.*"]

[agents.support]
model = "main"
agents = ["clerk"]
memory = {{ ledger = "support" }}

[agents.reviewer]
model = "main"

[teams.desk]
kind = "round-robin"
members = ["support", "reviewer"]
stop_after = 2

[[rules]]
tools = ["crm.refund"]
action = "ask"
"""

# Each name is under its parent. The run pauses, so some spans are there once for each process.
# The inner `tools/call` and `pay back` are the Python server's.
TREE = """
invoke_workflow desk
  execute_tool support
    invoke_agent support
      search_memory
      chat script
      execute_tool clerk
        invoke_agent clerk
          chat script
          execute_tool refund
  invoke_workflow desk
    execute_tool support
      invoke_agent support
        execute_tool clerk
          invoke_agent clerk
            execute_tool refund
              tools/call refund
                tools/call refund
                  pay back
            chat script
        search_memory
        chat script
        create_memory
    execute_tool reviewer
      invoke_agent reviewer
        chat script
"""


def calling(provider_id, name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": provider_id, "type": "function", "function": function}]}


class Model(BaseHTTPRequestHandler):
    turns = iter(
        [
            calling("call-clerk", "clerk", input="Refund A-17"),
            calling("call-refund", "refund", order="A-17"),
            {"content": "Refunded."},
            {"content": "Your refund is on its way."},
            {"content": "All is in order."},
        ]
    )
    asked = ""

    def do_POST(self):
        Model.asked += self.rfile.read(int(self.headers["content-length"])).decode() + str(
            self.headers
        )
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(
            json.dumps(
                {"choices": [{"message": next(self.turns), "finish_reason": "stop"}]}
            ).encode()
        )


def eventually(attempt, seconds=300):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except (OSError, AssertionError):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.5)


def phoenix(path):
    with urllib.request.urlopen(f"http://127.0.0.1:{PHOENIX}{path}") as reply:
        return reply.read().decode()


@pytest.fixture
def env(tmp_path):
    """Starts Phoenix, the MCP server and the model, and gives the environment that exports."""
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    set_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))

    plain = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    exporting = plain | {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"http://127.0.0.1:{PHOENIX}/v1/traces"
    }
    settings = {
        "PHOENIX_HOST": "127.0.0.1",
        "PHOENIX_PORT": str(PHOENIX),
        "PHOENIX_WORKING_DIR": str(tmp_path / "phoenix"),
        "PHOENIX_TELEMETRY_ENABLED": "false",
        "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    }
    with open(tmp_path / "seen.jsonl", "w") as seen:
        crm = [sys.executable, str(Path(__file__).with_name("crm.py")), str(CRM)]
        servers = [
            subprocess.Popen(["phoenix", "serve"], env=plain | settings),
            subprocess.Popen(crm, env=exporting, stdout=seen),
        ]
    model = HTTPServer(("127.0.0.1", MODEL), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    try:
        eventually(lambda: phoenix("/healthz"))
        eventually(lambda: socket.create_connection(("127.0.0.1", CRM)).close())
        yield exporting | {"CRM_TOKEN": TOKEN, "CALLSIGN_LOG": "debug"}
    finally:
        model.shutdown()
        for server in servers:
            server.kill()
            server.wait()


def draw(spans, parent, indent=""):
    children = sorted(
        (span for span in spans if span["parent_id"] == parent), key=lambda span: span["start_time"]
    )
    return "".join(
        f"{indent}{span['name']}\n" + draw(spans, span["context"]["span_id"], indent + "  ")
        for span in children
    )


def test_a_paused_team_run_is_one_trace_and_the_server_acts_as_the_user(env, tmp_path):
    logs = []

    def callsign(*args, status=0, **variables):
        command = [os.environ["CALLSIGN_BIN"], "--json", *args]
        ran = subprocess.run(
            command, cwd=tmp_path, env=env | variables, capture_output=True, text=True, check=False
        )
        assert ran.returncode == status, ran.stdout + ran.stderr
        logs.append(ran.stdout + ran.stderr)
        return json.loads(ran.stdout)

    (tmp_path / "callsign.toml").write_text(CONFIG)
    given = [
        "--user",
        "ada",
        "--context",
        "region=eu",
        "--context",
        "plan=gold",
        "--secret",
        "crm=CRM_TOKEN",
    ]
    run = callsign(
        "run",
        "Refund order A-17",
        "--agent",
        "desk",
        *given,
        status=3,
        TRACEPARENT=f"00-{TRACE}-{CALLER}-01",
    )
    [call] = run["waiting"]
    assert call["agent_path"] == ["desk", "support", "clerk"]
    callsign("approve", call["id"])
    assert (
        callsign("resume", run["run_id"], "--secret", "crm=CRM_TOKEN")["output"]
        == "All is in order."
    )

    [seen] = [
        json.loads(line)
        for line in (tmp_path / "seen.jsonl").read_text().splitlines()
        if line.startswith("{")
    ]
    told = seen["meta"]["callsign/call"]
    assert seen["authorization"] == f"Bearer {TOKEN}"
    assert (told["id"], told["provider_call_id"]) == (call["id"], "call-refund")
    assert (told["principal"], told["context"]) == ({"user": "ada"}, {"region": "eu"})

    def whole_trace():
        spans = json.loads(phoenix("/v1/projects/default/spans?limit=1000"))["data"]
        spans = [span for span in spans if span["context"]["trace_id"] == TRACE]
        drawn = draw(spans, CALLER)
        assert drawn == TREE.lstrip(), drawn
        assert len(spans) == TREE.lstrip().count("\n")
        return spans

    spans = eventually(whole_trace, seconds=60)
    assert [span["name"] for span in spans if span["status_code"] == "ERROR"] == []
    attempts = [span for span in spans if span["name"] == "execute_tool refund"]
    assert [
        (span["span_kind"], span["attributes"]["gen_ai.tool.call.id"]) for span in attempts
    ] == [("TOOL", "call-refund")] * 2

    ledger = "".join(
        file.read_text("latin-1") for file in tmp_path.glob("ledger.db*") if file.is_file()
    )
    for record in (ledger, json.dumps(spans), Model.asked):
        assert "Refunded A-17 with Bearer [secret]." in record
        assert TOKEN not in record
    assert TOKEN not in "".join(logs)
    assert "gold" not in Model.asked
