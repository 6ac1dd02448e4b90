//! `wrap` and `mcp`. Those that need a real client or server are in `tests/gateway`.

use serde_json::{Value, json};

use crate::support::{Mock, Project, Ran};

/// Runs a gateway on a file that holds one request.
fn ask(project: &Project, args: &[&str], method: &str, params: &Value) -> Value {
    let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    project.write("request", request.to_string());
    let input = std::fs::File::open(project.path("request")).unwrap();
    Ran::of(project.command(args).stdin(input)).exits(0).object()
}

#[test]
fn a_configured_agent_is_served_as_a_tool() {
    let mock = Mock::start();
    let project = Project::new(&format!("{}[gateway]\nagents = ['assistant']\n", mock.config()));
    mock.say("All tidy.");
    let call = json!({"name": "assistant", "arguments": {"input": "Tidy up."}});
    let result = &ask(&project, &["mcp"], "tools/call", &call)["result"];
    assert_eq!(result["content"][0]["text"], "All tidy.");
    assert_eq!(project.json(&["calls", "list"])[0]["id"], result["_meta"]["callsign/call"]["id"]);
}

#[test]
fn wrap_reads_no_config_unasked() {
    let project = Project::new("not a config");
    let answer = ask(&project, &["wrap", "--", "no-such-server"], "initialize", &json!({}));
    assert!(answer["error"]["message"].as_str().unwrap().contains("cannot launch"));
}

#[test]
fn mistakes_are_named() {
    Project::empty().run(&["mcp"]).exits(2).says("--config");
    Project::new("[gateway]\nagents = ['nobody']").run(&["mcp"]).exits(2).says("no agent named");
    Project::empty()
        .run(&["wrap", "--name", "a.b", "--", "x"])
        .exits(2)
        .says("cannot name a server");
    Project::empty().run(&["wrap", "--listen", "0.0.0.0:0", "--", "x"]).exits(2).says("loopback");
}
