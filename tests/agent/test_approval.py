"""A real model's call waits, and is approved and resumed by new processes."""

import json
import os

import pytest


@pytest.fixture
def model_url():
    return os.environ["LLAMA_URL"]


def test_check_reaches_the_model_and_the_server_and_knows_their_rules(project):
    assert [(line["kind"], line["ok"]) for line in project.run("check")] == [
        ("config", True),
        ("model", True),
        ("model", True),
        ("server", True),
    ]
    assert project.run("check", "--tool", "files.write_file")[0]["action"] == "ask"
    assert project.run("check", "--tool", "files.read_text_file")[0]["action"] == "allow"


def test_the_effect_happens_once_and_only_after_approval(project):
    [run] = project.run("run", project.prompt, "--user", "ada", status=3)
    [asked] = run["waiting"]
    assert (asked["tool"], asked["waiting"]["metadata"]) == (
        "files.write_file",
        {"reason": "protected"},
    )
    project.run("resume", run["run_id"], status=3)
    project.run("approve", asked["id"])
    assert (project.tool_calls(), project.notes()) == ([], {})

    for _ in range(2):
        assert project.run("resume", run["run_id"], "--model", "closing")[0]["state"] == "completed"
    [sent] = project.tool_calls()
    assert project.notes() == {
        os.path.basename(asked["arguments"]["path"]): asked["arguments"]["content"]
    }

    [call] = project.run("calls", "show", asked["id"])
    assert call["provider_call_id"]
    assert call["provider_call_id"] == sent["_meta"]["callsign/call"]["provider_call_id"]
    assert call["arguments"] == sent["arguments"] == json.loads(call["raw_arguments"])
    assert (call["state"], call["verdict"]["decision"], call["principal"]) == (
        "completed",
        "approved",
        {"user": "ada"},
    )
    assert "Successfully wrote" in call["output"]["content"][0]["text"]
