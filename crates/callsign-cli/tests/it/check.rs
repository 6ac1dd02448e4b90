//! `check`.

use serde_json::json;

use crate::support::{ASK, Mock, Project};

#[test]
fn each_model_and_server_is_reached_and_no_tool_runs() {
    let mock = Mock::start();
    let findings = Project::new(&format!("{}{ASK}", mock.config())).json(&["check"]);
    let findings: Vec<_> = findings
        .iter()
        .map(|finding| json!([finding["kind"], finding["name"], finding["ok"]]))
        .collect();
    assert_eq!(
        json!(findings),
        json!([
            ["config", "callsign.toml", true],
            ["model", "main", true],
            ["server", "notes", true]
        ])
    );
    assert!(mock.tool_calls().is_empty());
}

#[test]
fn what_cannot_be_reached_fails_the_check_and_the_rest_is_still_checked() {
    let mock = Mock::start();
    let gone = "[servers.gone]\ncommand = './no-such-program'\n[[rules]]\ntools = ['gone.x']\naction = 'ask'\n";
    let project = Project::new(&(mock.config().replace("/v1'", "/nowhere'") + gone));
    let checked = project
        .run(&["check"])
        .exits(1)
        .says("✗ model main")
        .says("✗ server gone")
        .says("✓ server notes: 2 tools");
    assert!(!checked.stdout.contains("matches no tool"));
    project.run(&["check", "--offline"]).exits(0);
}

#[test]
fn a_rule_that_matches_no_tool_fails_the_check_and_every_run_warns_of_it() {
    let mock = Mock::start();
    let project = Project::new(&format!(
        "{}[[rules]]\ntools = ['notes.wirte']\naction = 'ask'\n",
        mock.config()
    ));
    let fault = "callsign.toml:14: rules[1].tools: \"notes.wirte\" matches no tool (the nearest is notes.write)";
    project.run(&["check"]).exits(2).says(fault);
    project.run(&["run", "Hi"]).exits(0).says(&format!("warning: {fault}"));
}

#[test]
fn a_rule_can_name_a_sub_agent_but_not_a_team_s_member_which_it_would_never_meet() {
    let agents = "[agents.lead]\nmodel = 'main'\nagents = ['assistant']\n[teams.t]\nkind = 'handoff'\nmembers = ['lead', 'assistant']\n";
    let mock = Mock::start();
    for (name, status) in [("assistant", 0), ("lead", 2), ("transfer_to_lead", 2)] {
        let rule = format!("[[rules]]\ntools = ['{name}']\naction = 'deny'\n");
        Project::new(&format!("{}{agents}{rule}", mock.config())).run(&["check"]).exits(status);
    }
}

#[test]
fn it_shows_the_rule_that_a_call_would_meet() {
    let mock = Mock::start();
    let rule = "[[rules]]\ntools = ['notes.write']\nwhen = 'args.n > context.most && principal.user == \"ada\"'\naction = 'deny'\n";
    let project = Project::new(&format!("{}{rule}{ASK}[context]\nmost = 5\n", mock.config()));
    let meets = |args: &[&str]| {
        let ruling =
            project.json(&[&["check", "--user", "ada", "--tool"], args].concat()).remove(0);
        json!([ruling["action"], ruling["rule"], ruling["line"], ruling["error"].is_string()])
    };
    assert_eq!(meets(&["notes.read"]), json!(["allow", null, null, false]));
    assert_eq!(meets(&["notes.write", "--arguments", r#"{"n":6}"#]), json!(["deny", 1, 13, false]));
    assert_eq!(
        meets(&["notes.write", "--arguments", r#"{"n":6}"#, "--context", "most:=9"]),
        json!(["ask", 2, 17, false])
    );
    assert_eq!(meets(&["notes.write"]), json!(["deny", 1, 13, true]));
    project.run(&["check", "--tool", "notes.rite"]).exits(2).says("notes.read, notes.write");
    assert!(mock.tool_calls().is_empty());
}
