import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

BIN = os.environ["CALLSIGN_BIN"]
HERE = Path(__file__).parent
SCRIPTS = Path(os.environ["GATEWAY_SCRIPTS"])
PATIENCE = 120


def until(condition):
    """The condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def text_of(result):
    return result["content"][0]["text"]


class Wire:
    """A client that writes JSON-RPC by hand, and checks that stdout carries nothing else."""

    def __init__(self, process):
        self.process, self.lines, self.ids, self.kept = (
            process,
            queue.Queue(),
            itertools.count(1),
            [],
        )
        threading.Thread(
            target=lambda: [*map(self.lines.put, process.stdout), self.lines.put("")], daemon=True
        ).start()

    def write(self, line):
        print(line, file=self.process.stdin, flush=True)

    def notify(self, method, **params):
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}))

    def send(self, method, **params):
        self.write(
            json.dumps(
                {"jsonrpc": "2.0", "id": (id := next(self.ids)), "method": method, "params": params}
            )
        )
        return id

    def line(self, **wanted):
        while True:
            for line in self.kept:
                if wanted.items() <= json.loads(line).items():
                    self.kept.remove(line)
                    return line
            self.kept.append(self.lines.get(timeout=PATIENCE))

    def receive(self, **wanted):
        return json.loads(self.line(**wanted))

    def ask(self, method, **params):
        reply = self.receive(id=self.send(method, **params))
        return reply.get("result", reply)

    def call(self, name, **arguments):
        return self.ask("tools/call", name=name, arguments=arguments)

    def tools(self):
        return [tool["name"] for tool in self.ask("tools/list")["tools"]]


class Callsign:
    """The binary, with a home of its own."""

    def __init__(self, home):
        self.home, self.started = home, []
        self.env = os.environ | {"HOME": str(home), "CALLSIGN_DATA_DIR": str(home / "data")}
        # Notifications go to a file, and never to the desktop of whoever runs the tests.
        self.env["PATH"] = f"{home}{os.pathsep}{self.env['PATH']}"
        for name in ("notify-send", "osascript"):
            (home / name).write_text(
                f'#!/bin/sh\necho "$@" > {home}/part.$$ && mv {home}/part.$$ {home}/told\n'
            )
            (home / name).chmod(0o755)

    def start(self, *command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.started.append(
            subprocess.Popen(command, text=True, env=self.env, cwd=self.home, **pipes, **options)
        )
        return self.started[-1]

    def run(self, *args):
        done = subprocess.run(
            [BIN, *args, "--json"], env=self.env, cwd=self.home, text=True, capture_output=True
        )
        assert done.returncode in (0, 3), done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def waiting(self):
        return until(lambda: self.run("calls", "list", "--state", "waiting"))[0]

    def configure(self, text):
        (self.home / "callsign.toml").write_text(text)

    def connect(self, *args, capabilities=None, **options):
        wire = Wire(self.start(BIN, *args, **options))
        hello = {"protocolVersion": "2025-11-25", "clientInfo": {"name": "wire", "version": "1"}}
        wire.welcome = wire.ask("initialize", capabilities=capabilities or {}, **hello)
        wire.notify("notifications/initialized")
        return wire

    def listen(self, *args):
        """Starts a gateway on a port, and gives its `url` and `token`."""
        return json.loads(
            self.start(
                BIN, args[0], "--listen", "127.0.0.1:0", "--json", *args[1:]
            ).stdout.readline()
        )

    def scripted(self, name="one"):
        return [sys.executable, str(HERE / "scripted_server.py"), str(self.home / f"{name}.log")]

    def received(self, method, name="one"):
        """What the scripted server has been sent."""
        log = self.home / f"{name}.log"
        messages = map(json.loads, log.read_text().splitlines() if log.exists() else [])
        return [message.get("params") for message in messages if message.get("method") == method]


def server_table(name, command, more=""):
    program, args = json.dumps(command[0]), json.dumps(command[1:])
    return f"[servers.{name}]\ncommand = {program}\nargs = {args}\n{more}\n"


@pytest.fixture
def callsign(tmp_path):
    callsign = Callsign(tmp_path)
    yield callsign
    for process in callsign.started:
        process.kill()
        process.wait()
