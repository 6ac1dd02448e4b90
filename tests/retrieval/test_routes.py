"""One search scores the same in-process, over MCP, in a client and behind an agent."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import EVAL, Project


def results(evaluation):
    names = ["question_id", "document_ids", "recall", "precision", "mrr", "ndcg"]
    return [[question[name] for name in names] for question in evaluation["questions"]], evaluation[
        "ndcg"
    ]


@pytest.fixture
def gateway(index, tmp_path):
    """The command of an MCP server that has the search tool."""
    return Project(tmp_path / "gateway", f"[indexes.cranfield]\npath = '{index}'").command("mcp")


def test_over_mcp(gateway, in_process, tmp_path):
    project = Project(
        tmp_path, f"[servers.remote]\ncommand = '{gateway[0]}'\nargs = {json.dumps(gateway[1:])}"
    )
    assert results(project.evaluate("--tool", "remote.search")) == results(in_process)


def test_as_a_tool_in_the_client(gateway, in_process, tmp_path):
    project = Project(tmp_path, "[tools.find]\ndescription = 'Searches, in the client.'")
    asking = ["--tool", "find", "--ids", "/hits/*/id"]
    assert project.evaluate(*asking, status=3)["unfinished"] == 225

    with subprocess.Popen(
        gateway, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as server:

        def send(**message):
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

        def request(number, method, **params):
            send(id=number, method=method, params=params)
            return next(
                reply for reply in map(json.loads, server.stdout) if reply.get("id") == number
            )["result"]

        client = {"name": "test", "version": "1"}
        request(0, "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        send(method="notifications/initialized")
        for number, call in enumerate(project.run("calls", "list", "--state", "waiting"), 1):
            found = request(number, "tools/call", name="search", arguments=call["arguments"])
            metadata = {"hits": [{"id": int(name)} for name in found["_meta"]["document_ids"]]}
            text = json.dumps(found["content"][0]["text"])
            project.run(
                "complete", call["id"], "--result", text, "--metadata", json.dumps(metadata)
            )

    assert results(project.evaluate(*asking)) == results(in_process)
    assert results(project.evaluate(*asking, "--recorded")) == results(in_process)


class Model(BaseHTTPRequestHandler):
    """Searches once for what the user said. It leaves one request unanswered, to be killed in."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        if len(self.server.requests) == 201:
            self.server.stalled.set()
            self.rfile.read()
            return
        last = request["messages"][-1]
        delta = {"content": "Done."}
        if last["role"] == "user":
            function = {"name": "search", "arguments": json.dumps({"query": last["content"]})}
            delta = {
                "tool_calls": [
                    {"index": 0, "id": "call-1", "type": "function", "function": function}
                ]
            }
        choice = {
            "index": 0,
            "delta" if request.get("stream") else "message": delta,
            "finish_reason": "stop",
        }
        body = json.dumps({"choices": [choice]})
        self.send_response(200)
        self.send_header(
            "Content-Type", "text/event-stream" if request.get("stream") else "application/json"
        )
        self.end_headers()
        self.wfile.write(
            (f"data: {body}\n\ndata: [DONE]\n\n" if request.get("stream") else body).encode()
        )

    def log_message(self, *_):
        pass


@pytest.fixture
def model():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        server.requests, server.stalled = [], threading.Event()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_behind_an_agent_that_is_killed_halfway_and_is_sent_no_metadata(
    index, model, in_process, tmp_path
):
    config = f"""
        [indexes.cranfield]
        path = '{index}'
        [models.main]
        api = 'openai-chat'
        base_url = 'http://127.0.0.1:{model.server_port}/v1'
        model = 'scripted'
        [agents.librarian]
        model = 'main'
        tools = ['cranfield.search']
    """
    project = Project(tmp_path, config)
    with subprocess.Popen(project.command(*EVAL, "--concurrency", "1")) as first:
        while not model.stalled.wait(0.2):
            assert first.poll() is None
        first.kill()

    assert results(project.evaluate()) == results(in_process)
    assert len(model.requests) == 2 * 225 + 1
    outputs = [call["output"] for call in project.run("calls", "list")]
    assert len(outputs) == 225

    # Ids here are small numbers and cannot be searched for, so a result must be the content alone.
    told = [
        message
        for request in model.requests
        for message in request["messages"]
        if message["role"] == "tool"
    ]
    assert {message["content"] for message in told} == {
        output["content"][0]["text"] for output in outputs
    }
    assert {key for message in told for key in message} == {"role", "tool_call_id", "content"}
    sent = json.dumps(model.requests)
    assert "document_ids" not in sent
    assert not any(str(output["metadata"]["scores"][0]) in sent for output in outputs)
