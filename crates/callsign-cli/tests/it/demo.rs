//! `demo` and `completions`, which need no config.

use serde_json::json;

use crate::support::{Mock, Project, Ran};

#[test]
fn the_demo_waits_is_approved_resumes_and_shows_the_record() {
    let project = Project::new("not a config, and not read");
    let shown = Ran::of(
        project.command(&["demo", "--keep", "kept"]).env("CALLSIGN_STORE", "sqlite://mine.db"),
    )
    .exits(0);
    shown
        .says("The model is a script")
        .says("waits for approval")
        .says("The old draft is gone.")
        .says("\"call-2\"")
        .says("bytes_freed: 28");
    assert!(
        !project.path("kept/notes/old-draft.txt").exists()
            && project.path("kept/notes/ideas.txt").exists()
    );
    assert!(!project.path("data").exists() && !project.path("mine.db").exists());

    project.write("callsign.toml", "");
    let calls = project.json(&["calls", "list", "--store", "sqlite://kept/ledger.db"]);
    let calls: Vec<_> = calls
        .iter()
        .map(|call| json!([call["provider_call_id"], call["state"], call["verdict"]["decision"]]))
        .collect();
    assert_eq!(
        json!(calls),
        json!([["call-1", "completed", null], ["call-2", "completed", "approved"]])
    );
    project.run(&["demo", "--keep", "kept"]).exits(2).says("not empty");
}

#[test]
fn the_demo_takes_a_real_endpoint_whose_calls_stay_in_its_folder() {
    let (mock, project) = (Mock::start(), Project::empty());
    mock.call(&[
        ("a", "delete_note", r#"{"name":"../ledger.db"}"#),
        ("b", "delete_note", r#"{"name":"ideas.txt"}"#),
    ]);
    let lines = project.json(&[
        "demo",
        "--model",
        "openai:mock",
        "--base-url",
        &format!("{}/v1", mock.url),
    ]);
    let states: Vec<_> = lines.iter().map(|line| &line["state"]).collect();
    assert_eq!(states, ["waiting", "ready", "completed", "failed", "completed"]);
}

#[test]
fn completions_name_the_commands() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        Project::empty().run(&["completions", shell]).exits(0).says("approve").says("provider-id");
    }
}
