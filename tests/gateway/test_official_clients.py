"""The official clients are told the same through the gateway as without it."""

import asyncio
import json
import subprocess

import pytest
from conftest import BIN, PATIENCE, SCRIPTS
from mcp import Client, MCPError, StdioServerParameters, types


def call(tool, **arguments):
    return ["tools/call", {"name": tool, "arguments": arguments}]


EVERYTHING = [
    ["tools/list", {}],
    call("echo", message="héllo \N{PILE OF POO}"),
    call("get-sum", a=0.1, b=2),
    call("get-tiny-image"),
    call("get-annotated-message", messageType="error", includeImage=True),
    call("get-structured-content", location="Chicago"),
    call("get-resource-links", count=2),
    call("trigger-long-running-operation", duration=0.1, steps=2),
    call("trigger-sampling-request", prompt="Hi"),
    call("trigger-elicitation-request"),
    ["prompts/list", {}],
    ["prompts/get", {"name": "args-prompt", "arguments": {"city": "Oslo"}}],
    ["prompts/get", {"name": "no-such-prompt"}],
    ["resources/list", {}],
    ["resources/templates/list", {}],
    ["resources/read", {"uri": "demo://resource/static/document/architecture.md"}],
    [
        "completion/complete",
        {
            "ref": {"type": "ref/prompt", "name": "completable-prompt"},
            "argument": {"name": "department", "value": "E"},
        },
    ],
]


def script(server, home):
    if server == "everything":
        return ["mcp-server-everything", "stdio"], EVERYTHING
    note = str(home / "notes" / "a.txt")
    (home / "notes").mkdir()
    steps = [
        ["tools/list", {}],
        call("write_file", path=note, content="one\ntwo"),
        call("read_text_file", path=note, head=1),
        call("list_directory", path=str(home / "notes")),
        call("read_text_file", path=str(home / "outside.txt")),
    ]
    return ["mcp-server-filesystem", str(home / "notes")], steps


def typescript(kind, steps, command, env):
    client = ["node", SCRIPTS / "client.test.mjs", kind, json.dumps(steps), *command]
    return json.loads(
        subprocess.run(client, env=env, stdout=subprocess.PIPE, check=True, timeout=PATIENCE).stdout
    )


async def sample(context, params):
    return types.CreateMessageResult(
        role="assistant", model="scripted", content=types.TextContent(text="Sampled.")
    )


async def elicit(context, params):
    return types.ElicitResult(action="accept", content={"name": "Ada", "approve": True})


def launch(command, env):
    return StdioServerParameters(command=command[0], args=command[1:], env=env)


def python(kind, steps, command, env, **options):
    async def answer(client, method, params):
        send = {
            "tools/list": client.list_tools,
            "tools/call": client.call_tool,
            "impatient": lambda name: client.call_tool(name, read_timeout_seconds=3),
            "prompts/list": client.list_prompts,
            "prompts/get": client.get_prompt,
            "resources/list": client.list_resources,
            "resources/templates/list": client.list_resource_templates,
            "resources/read": client.read_resource,
            "completion/complete": lambda ref, argument: client.complete(
                types.PromptReference(**ref), argument
            ),
        }
        try:
            return (await send[method](**params)).model_dump(
                by_alias=True, mode="json", exclude_none=True
            )
        except MCPError as error:
            return {"error": error.code}

    async def main():
        mode = "auto" if kind == "modern" else "legacy"
        callbacks = {"sampling_callback": sample, "elicitation_callback": elicit}
        async with Client(launch(command, env), mode=mode, **callbacks, **options) as client:
            answers = [await answer(client, *step) for step in steps]
            welcome = {"info": client.server_info, "instructions": client.instructions}
            return {"version": client.protocol_version, "welcome": welcome, "answers": answers}

    return asyncio.run(asyncio.wait_for(main(), PATIENCE))


def without_ours(answer, is_modern):
    """Takes out our `_meta` and wait tool, and what only a modern result has."""
    meta = answer.pop("_meta", {})
    meta.pop("callsign/call", None)
    if "tools" in answer:
        answer["tools"] = [tool for tool in answer["tools"] if tool["name"] != "callsign_wait"]
    if is_modern:
        meta.pop("io.modelcontextprotocol/serverInfo", None)
        for key in ("resultType", "ttlMs", "cacheScope"):
            answer.pop(key, None)
        # The modern revision has no such field, so the clients drop it.
        for tool in answer.get("tools", []):
            tool.pop("execution", None)
    return answer | {"_meta": meta}


@pytest.mark.parametrize("server", ["everything", "filesystem"])
@pytest.mark.parametrize(
    ("client", "kind"),
    [
        (typescript, "sdk"),
        (typescript, "legacy"),
        (typescript, "modern"),
        (python, "legacy"),
        (python, "modern"),
    ],
)
def test_answers_equal_those_of_a_direct_connection(callsign, server, client, kind):
    command, steps = script(server, callsign.home)
    direct = client(kind, steps, command, callsign.env)
    wrapped = client(kind, steps, [BIN, "wrap", "--", *command], callsign.env)

    is_modern = kind == "modern"
    assert (wrapped.get("version") == "2026-07-28") == is_modern
    assert wrapped["welcome"] == direct["welcome"]
    for step, ours, theirs in zip(steps, wrapped["answers"], direct["answers"], strict=True):
        assert without_ours(ours, is_modern) == without_ours(theirs, is_modern), step
    refused = [answer for answer in direct["answers"] if "error" in answer or answer.get("isError")]
    assert len(refused) == 1, "each script has one step that is meant to fail"
    recorded = [call["tool"].partition(".")[2] for call in callsign.run("calls", "list")]
    assert recorded == [params["name"] for method, params in steps if method == "tools/call"]


@pytest.mark.parametrize(
    ("client", "kind"), [(typescript, "sdk"), (typescript, "modern"), (python, "modern")]
)
def test_a_client_with_forms_is_asked_for_the_approval(callsign, client, kind):
    command = [BIN, "wrap", "--ask", "write", "--", *callsign.scripted()]
    [answer] = client(kind, [call("write")], command, callsign.env)["answers"]
    assert answer["content"][0]["text"] == "one did write"
    [recorded] = callsign.run("calls", "list")
    assert recorded["verdict"]["metadata"] == {"via": "elicitation"}


def test_a_servers_task_is_a_deferred_call(callsign):
    command = [BIN, "wrap", "--", "mcp-server-everything", "stdio"]
    steps = [["tools/list", {}], ["task", call("simulate-research-query", topic="owls")[1]]]
    answer = typescript("sdk", steps, command, callsign.env)["answers"][1]
    assert answer["first"] == "taskCreated" and "owls" in answer["content"][0]["text"]
    [recorded] = callsign.run("calls", "list")
    assert (
        recorded["state"] == "completed" and recorded["answers"][0]["wait"]["metadata"]["task_id"]
    )


@pytest.mark.parametrize("kind", ["legacy", "modern"])
def test_the_clients_roots_reach_a_server_that_asks_for_them_at_start(callsign, kind):
    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=callsign.home.as_uri())])

    command = [BIN, "wrap", "--", "mcp-server-filesystem"]
    steps = [call("list_allowed_directories")] * 20
    answers = python(kind, steps, command, callsign.env, list_roots_callback=roots)["answers"]
    assert str(callsign.home) in answers[-1]["content"][0]["text"]


@pytest.mark.parametrize(
    ("client", "kind"),
    [(typescript, "sdk"), (typescript, "modern"), (python, "legacy"), (python, "modern")],
)
def test_a_client_that_times_out_and_retries_joins_its_call(callsign, client, kind):
    command = [BIN, "wrap", "--no-elicit", "--ask", "write", "--", *callsign.scripted()]
    steps = [["tools/list", {}]] + [["impatient", {"name": "write"}]] * 2
    assert all(
        "error" in answer for answer in client(kind, steps, command, callsign.env)["answers"][1:]
    )
    assert [call["state"] for call in callsign.run("calls", "list")] == ["waiting"]
