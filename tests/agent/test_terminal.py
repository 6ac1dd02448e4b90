"""What a person sees and types, through a pseudo-terminal."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pexpect
import pytest

QUESTION = r"\[q\]uit"
WRITE = {
    "name": "write_file",
    "arguments": json.dumps({"path": "note.txt", "content": "hello\n\x1b[2Kforged"}),
}


class Script(BaseHTTPRequestHandler):
    """A model that writes a note, and then streams an answer whose end it holds back."""

    may_finish = threading.Event()

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        if request["messages"][-1]["role"] == "user":
            self.send(
                {"tool_calls": [{"index": 0, "id": "call-1", "function": WRITE}]}, "tool_calls"
            )
        else:
            self.send({"content": "It is"}, None)
            self.may_finish.wait(180)
            self.send({"content": " written."}, "stop")
        self.wfile.write(b"data: [DONE]\n\n")

    def send(self, delta, finish_reason):
        chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())


@pytest.fixture
def model_url():
    with HTTPServer(("127.0.0.1", 0), Script) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@pytest.fixture
def terminal(project):
    children = []

    def spawn(*args):
        children.append(
            pexpect.spawn(
                project.binary,
                list(args),
                cwd=project.folder,
                env=project.env,
                encoding="utf-8",
                timeout=60,
            )
        )
        return children[-1]

    yield spawn
    for child in children:
        child.close(force=True)


def type_in(child, *exchanges):
    for expected, line in exchanges:
        child.expect(expected)
        child.sendline(line)


def status(child):
    child.expect(pexpect.EOF)
    return child.wait()


def test_a_run_streams_asks_in_place_and_takes_an_edit_only_if_it_fits(project, terminal):
    child = terminal("run", project.prompt)
    child.expect('reason: "protected"')
    assert r"│ \u001b[2Kforged" in child.before
    type_in(
        child,
        (QUESTION, ""),
        ("one of the letters", "e"),
        ("as JSON", '{"path": 1}'),
        ("do not fit", "e"),
    )
    type_in(child, ("as JSON", '{"path": "edited.txt", "content": "mine"}'))
    child.expect("Successfully wrote")
    child.expect("It is")
    Script.may_finish.set()
    assert status(child) == 0
    assert child.before.count("written.") == 1
    assert project.notes() == {"edited.txt": "mine"}


def test_leaving_the_question_leaves_the_call_for_approve_to_step_through(project, terminal):
    for leave in (pexpect.spawn.sendintr, pexpect.spawn.sendeof):
        child = terminal("run", project.prompt)
        child.expect(QUESTION)
        leave(child)
        assert status(child) == 3
    assert status(terminal("run", project.prompt, "--json")) == 3

    child = terminal("approve")
    type_in(
        child,
        (QUESTION, "n"),
        ("Reason", "Not now"),
        (QUESTION, "s"),
        (QUESTION, "a"),
        ("how long", "10m"),
    )
    assert status(child) == 0
    denied, skipped, granted = project.run("calls", "list")
    assert (denied["verdict"]["reason"], skipped["state"], granted["state"]) == (
        "Not now",
        "waiting",
        "ready",
    )
    assert [grant["id"] for grant in project.run("grants", "list")] == [granted["id"]]
    assert project.tool_calls() == []


def test_a_verdict_from_elsewhere_wins_over_a_question_that_is_still_open(project, terminal):
    [run] = project.run("run", project.prompt, status=3)
    child = terminal("approve")
    child.expect(QUESTION)
    project.run("deny", run["waiting"][0]["id"])
    child.sendline("y")
    child.expect("different answer")
    assert status(child) == 0
    assert project.run("calls", "list")[0]["verdict"]["decision"] == "denied"


@pytest.mark.parametrize(("typed", "is_kept"), [(["y"], False), (["n", ""], True), (["q"], True)])
def test_the_demo_follows_the_verdict(project, terminal, typed, is_kept):
    child = terminal("demo", "--keep", "demo")
    type_in(child, *zip((QUESTION, "Reason"), typed, strict=False))
    assert status(child) == 0
    assert (project.folder / "demo/notes/old-draft.txt").exists() == is_kept
