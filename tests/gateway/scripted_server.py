"""usage: LOG. A legacy stdio server for faults, which appends each message that it gets to LOG."""

import json
import os
import signal
import sys
import time
from pathlib import Path
from typing import Any

LOG = Path(sys.argv[-1])
EXACT = (
    '{"content":[{"type":"text","text":"x","new":1.10}],'
    '"structuredContent":{"n":123456789012345678901234567890}}'
)


def answer(method: str, params: dict[str, Any]) -> str | None:
    """The `result` or `error` member, or nothing for a request that hangs."""
    if method == "initialize":
        capabilities: dict[str, Any] = {"tools": {}, "prompts": {}, "resources": {}}
        info = {"name": "scripted", "version": "1"}
        return result(
            {"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": info}
        )
    if method == "tools/list" and LOG.with_suffix(".locked").exists():
        return '"error":{"code":401,"message":"The key is wrong."}'
    if method == "tasks/get" and params["taskId"] == str(os.getpid()):
        return result({"taskId": params["taskId"], "status": "working"})
    if method == "tasks/result":
        return None
    if method == "tools/list":
        notes = LOG.with_suffix(".description")
        shared = {
            "description": notes.read_text() if notes.exists() else "",
            "inputSchema": {"type": "object"},
        }
        names = ["write", "exact", "big", "env", "die", "hang", "slow", "refuse", "stay", "a.b-c"]
        return result({"tools": [{"name": name, **shared} for name in names]})
    if method == "prompts/list":
        return result({"prompts": [{"name": "hello"}]})
    if method == "prompts/get":
        return result({"description": f"{LOG.stem} {params['name']}", "messages": []})
    if method == "resources/list":
        return result({"resources": [{"uri": f"note://{LOG.stem}/1", "name": "1"}]})
    if method == "resources/read":
        return result({"contents": [{"uri": params["uri"], "text": LOG.stem}]})
    if method == "tools/call":
        return call(params["name"], params.get("arguments", {}))
    return '"error":{"code":-32601,"message":"Method not found"}'


def call(name: str, arguments: dict[str, Any]) -> str | None:
    match name:
        case "exact":
            return f'"result":{EXACT}'
        case "big":
            return text("é" * 3_000_000)
        case "env":
            return text(json.dumps({"env": dict(os.environ), "cwd": os.getcwd()}))
        case "die":
            os._exit(1)
        case "write" if "as_task" in arguments:
            return result({"task": {"taskId": str(os.getpid()), "status": "working"}})
        case "hang":
            return None
        case "slow":
            while not Path(arguments["until"]).exists():
                time.sleep(0.02)
        case "refuse":
            return '"error":{"code":7,"message":"No.","data":{"n":1.10}}'
        case "stay":
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            print(
                f'{{"jsonrpc":"2.0","method":"notifications/stay","params":{{"pid":{os.getpid()}}}}}',
                flush=True,
            )
            time.sleep(120)
    return text(f"{LOG.stem} did {name}")


def result(value: dict[str, Any]) -> str:
    return f'"result":{json.dumps(value)}'


def text(value: str) -> str:
    return result({"content": [{"type": "text", "text": value}]})


if __name__ == "__main__":
    print("A banner, which is not JSON.\nAnd one with no end. ", end="", flush=True)
    for line in sys.stdin:
        with LOG.open("a") as log:
            log.write(line)
        message = json.loads(line)
        if "id" in message and (member := answer(message["method"], message.get("params", {}))):
            print(f'{{"jsonrpc":"2.0","id":{message["id"]},{member}}}', flush=True)
