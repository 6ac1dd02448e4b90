//! `run`: its options, its output and how it stops.

use serde_json::json;

use crate::support::{ASK, Mock, Project, Ran, short, text};

#[test]
fn standard_output_holds_the_answer_alone_and_nothing_that_a_terminal_would_obey() {
    let mock = Mock::start();
    mock.call(&[("c", "read", r#"{"q":"\u001b[2J\u202e"}"#)]).say("Two\nlines\x1b]0;x\x07");
    let ran = Project::new(&mock.config()).run(&["run", "Go"]).exits(0).says("notes.read");
    assert_eq!(ran.stdout, "Two\nlines\\u001b]0;x\\u0007\n");
    assert!(!ran.stderr.contains(['\x1b', '\u{202e}']), "{}", ran.stderr);
}

#[test]
fn a_model_can_be_named_with_no_config_and_a_run_continued() {
    let (mock, project) = (Mock::start(), Project::empty());
    project.run(&["run", "Hi"]).exits(2).says("--model");
    project.run(&["run", "Hi", "--model", "nobody:x"]).exits(2).says("--model nobody:x");

    let url = format!("{}/v1", mock.url);
    let run = |args: &[&str]| {
        project
            .json(&[&["run", "--model", "openai:mock", "--base-url", &url], args].concat())
            .remove(0)
    };
    let first = run(&["First"]);
    assert_eq!(
        json!([first["state"], first["output"], first["waiting"]]),
        json!(["completed", "Done.", []])
    );
    run(&["Second", "--continue", short(text(&first, "/run_id"))]);
    let said: Vec<_> = mock.asked()[1]["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|message| message["content"].clone())
        .collect();
    assert_eq!(said, ["First", "Done.", "Second"]);
}

#[test]
fn a_model_gets_every_tool_of_a_config_that_has_no_agent() {
    let mock = Mock::start();
    let config = mock.config();
    let project = Project::new(&format!("{}{ASK}", &config[..config.find("[agents").unwrap()]));
    mock.call(&[("c", "write", "{}")]);
    let run = project.run(&["run", "Go", "--model", "main", "--json"]).exits(3).object();
    project.json(&["approve", text(&run, "/waiting/0/id")]);
    project.run(&["resume", text(&run, "/run_id")]).exits(2).says("--model");
    project.run(&["resume", text(&run, "/run_id"), "--model", "main"]).exits(0);
    assert_eq!(mock.tool_calls().len(), 1);
}

#[test]
fn the_agent_is_chosen_by_name_when_there_are_several() {
    let mock = Mock::start();
    let project = Project::new(&format!("{}[agents.other]\nmodel = 'main'\n", mock.config()));
    project.run(&["run", "Hi"]).exits(2).says("--agent: assistant, other");
    project.run(&["run", "Hi", "--agent", "third"]).exits(2).says("no agent named \"third\"");
    project.run(&["run", " ", "--agent", "other"]).exits(2).says("empty");

    project.write("prompt.txt", "From a file");
    let input = std::fs::File::open(project.path("prompt.txt")).unwrap();
    Ran::of(project.command(&["run", "-", "--agent", "other"]).stdin(input)).exits(0);
    assert_eq!(mock.asked()[0]["messages"][0]["content"], "From a file");
    assert!(mock.seen("/mcp").is_empty(), "a server that the agent lacks is not reached");
}

#[test]
fn a_failed_run_says_why_and_a_fallback_saves_it() {
    let mock = Mock::start();
    let broken = format!(
        "[models.broken]\napi = 'openai-chat'\nmodel = 'x'\nbase_url = '{}/nowhere'\n",
        mock.url
    );
    let agents = "[agents.alone]\nmodel = 'broken'\n[agents.backed]\nmodel = 'broken'\nfallbacks = ['main']\n";
    let project = Project::new(&format!("{}{broken}{agents}", mock.config()));
    let failed =
        project.run(&["run", "Hi", "--agent", "alone", "--json"]).exits(1).says("404").object();
    assert_eq!(json!([failed["state"], failed["error"]["kind"]]), json!(["failed", "model"]));
    project.run(&["run", "Hi", "--agent", "backed"]).exits(0).says("Done.");
    project.run(&["run", "Hi", "--agent", "alone", "--model", "main"]).exits(0);
}

#[test]
fn an_agent_s_limits_are_laid_over_the_config_s() {
    let mock = Mock::start();
    let project = Project::new(&format!(
        "{}limits = {{ retries = 9 }}\n[limits]\nturns = 1\n",
        mock.config()
    ));
    mock.call(&[("c", "read", "{}")]);
    assert_eq!(
        project.run(&["run", "Go", "--json"]).exits(1).object()["error"]["kind"],
        "turn_limit"
    );
}

#[test]
fn context_and_a_secret_reach_the_server_and_the_secret_is_kept_nowhere() {
    const TOKEN: &str = "tok-3f9a1c77e2";
    let mock = Mock::start();
    let sharing =
        "credential = 'crm'\nshare_principal = true\nshare_context = ['region', 'n']\n[agents";
    let project = Project::new(&format!("{}{ASK}", mock.config().replace("[agents", sharing)));
    let run = |args: &[&str]| {
        Ran::of(
            project
                .command(args)
                .args(["--json", "--secret", "crm=CRM"])
                .env("CRM", TOKEN)
                .env("CALLSIGN_LOG", "trace"),
        )
    };
    mock.call(&[("c", "write", "{}")]);

    let paused = run(&[
        "run",
        "Go",
        "--user",
        "ada",
        "--tenant",
        "acme",
        "--context",
        "region=us",
        "--context",
        "n:=7",
        "--context",
        "hid=x",
    ])
    .exits(3);
    project.json(&["approve", text(&paused.object(), "/waiting/0/id")]);
    let id = text(&paused.object(), "/run_id").to_owned();
    let resumed = run(&["resume", &id, "--context", "region=eu"]).exits(0);

    let meta = &mock.tool_calls()[0]["_meta"]["callsign/call"];
    assert_eq!(meta["principal"], json!({"user": "ada", "tenant": "acme"}));
    assert_eq!(meta["context"], json!({"region": "eu", "n": 7}));
    let call =
        mock.seen("/mcp").into_iter().find(|seen| seen.body["method"] == "tools/call").unwrap();
    assert_eq!(call.headers["authorization"], format!("Bearer {TOKEN}"));

    let files = project
        .path("data")
        .read_dir()
        .unwrap()
        .filter_map(|entry| std::fs::read(entry.unwrap().path()).ok());
    let kept = files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let mistaken = project.run(&["run", "Go", "--secret", &format!("crm={TOKEN}")]).exits(2);
    for text in kept.chain([format!("{paused:?}{resumed:?}{mistaken:?}{:?}", mock.asked())]) {
        assert!(!text.contains(TOKEN));
    }
}
