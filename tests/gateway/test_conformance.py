import json
import subprocess

from conftest import SCRIPTS


def test_every_server_scenario_of_the_official_suite_passes(callsign):
    gateway = callsign.listen("wrap", "--", "node", str(SCRIPTS / "conformance_upstream.test.mjs"))
    url = callsign.start(
        "node", SCRIPTS / "sign_in.test.mjs", gateway["url"], gateway["token"]
    ).stdout.readline()
    command = ["conformance", "server", "--url", url.strip(), "--output-dir", "results"]
    done = subprocess.run(command, cwd=callsign.home, text=True, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr

    scenarios = [
        json.loads(path.read_text()) for path in callsign.home.glob("results/*/checks.json")
    ]
    assert len(scenarios) == 30
    for checks in scenarios:
        statuses = {check["status"] for check in checks}
        assert "SUCCESS" in statuses and statuses <= {"SUCCESS", "INFO"}, checks
    assert any(call["tool"].endswith(".test_sampling") for call in callsign.run("calls", "list"))
