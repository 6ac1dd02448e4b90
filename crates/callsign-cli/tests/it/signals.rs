//! A run that is stopped while its tool works.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::json;

use crate::support::{Mock, Project, Running, text};

/// A run whose tool hangs.
fn working(config: &str) -> (Mock, Project, Running) {
    let mock = Mock::start();
    let project = Project::new(&format!("{}{config}", mock.config()));
    mock.call(&[("c", "write", r#"{"hang":true}"#)]);
    let run = Running(
        project
            .command(&["run", "Go"])
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    mock.await_tool_call();
    (mock, project, run)
}

impl Running {
    /// Sends a signal, and returns once the process has said this.
    fn signal(&mut self, name: &str, said: &str) {
        let kill = format!("kill -s {name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        let mut notes = BufReader::new(self.0.stderr.as_mut().unwrap()).lines();
        assert!(notes.any(|line| line.unwrap().contains(said)), "{said}");
    }
}

#[test]
fn ctrl_c_cancels_the_run() {
    let (_mock, project, mut run) = working("[limits]\ngrace_seconds = 0.1\n");
    run.signal("INT", "was cancelled");
    assert_eq!(run.0.wait().unwrap().code(), Some(1));
    assert_eq!(project.json(&["runs", "list"])[0]["state"], "cancelled");
}

#[test]
fn sigterm_lets_the_call_finish_and_leaves_the_run_to_be_resumed() {
    let (mock, project, mut run) = working("");
    run.signal("TERM", "Stopping");
    mock.release();
    assert_eq!(run.0.wait().unwrap().code(), Some(1));
    let call = project.json(&["calls", "list"]).remove(0);
    assert_eq!((text(&call, "/state"), mock.asked().len()), ("completed", 1));
    assert_eq!(project.json(&["resume", text(&call, "/run_id")])[0]["output"], "Done.");
    assert_eq!(mock.tool_calls().len(), 1);
}

#[test]
fn a_second_signal_does_not_wait_for_the_call() {
    let (_mock, project, mut run) = working("");
    run.signal("TERM", "Stopping");
    run.signal("INT", "callsign resume");
    assert_eq!(run.0.wait().unwrap().code(), Some(1));
    let call = project.json(&["calls", "list"]).remove(0);
    project.json(&["cancel", text(&call, "/run_id")]);
    assert_eq!(project.json(&["calls", "list"])[0]["state"], "unknown");
}

#[test]
fn a_killed_run_resumes_without_repeating_its_call_which_can_be_settled() {
    let (mock, project, run) = working("");
    drop(run);
    let call = project.json(&["calls", "list"]).remove(0);
    let (id, run) = (text(&call, "/id"), text(&call, "/run_id"));
    project.run(&["settle", id, "--result", "1"]).exits(1).says("resume or cancel");

    project.run(&["resume", run]).exits(0);
    assert_eq!(project.json(&["calls", "show", id])[0]["state"], "unknown");
    let settled = project.json(&["settle", id, "--result", r#""It was written.""#]).remove(0);
    assert_eq!(
        json!([settled["state"], settled["output"]["content"][0]["text"]]),
        json!(["completed", "It was written."])
    );
    assert_eq!(mock.tool_calls().len(), 1);
}
