//! Sub-agents, teams and memory, as the config writes them.

use serde_json::json;

use crate::support::{ASK, Mock, Project, text};

#[test]
fn a_call_that_waits_three_agents_deep_is_listed_at_the_top_and_drawn_in_its_place() {
    let mock = Mock::start();
    let agents = "[agents.lead]\nmodel = 'main'\nagents_with_history = ['assistant']\n\
                  [teams.desk]\nkind = 'round-robin'\nmembers = ['lead']\nstop_on = 'Filed'\n";
    let project = Project::new(&format!("{}{agents}{ASK}", mock.config()));
    mock.call(&[("s", "assistant", r#"{"input":"Write"}"#)])
        .call(&[("w", "write", "{}")])
        .say("Written.")
        .say("Filed.");

    let run = project.run(&["run", "File this", "--agent", "desk", "--json"]).exits(3).object();
    assert_eq!(run["waiting"].as_array().unwrap().len(), 1);
    assert_eq!(run["waiting"][0]["agent_path"], json!(["desk", "lead", "assistant"]));
    assert!(mock.asked()[1].to_string().contains("File this"));
    project.json(&["approve", text(&run, "/waiting/0/id")]);
    assert_eq!(project.json(&["resume", text(&run, "/run_id")])[0]["output"], "Filed.");

    let drawn = project
        .run(&["runs", "show", text(&run, "/run_id")])
        .exits(0)
        .says("approved by")
        .says("40→8 tokens")
        .stdout;
    let tree = "desk\n└─ lead\n   ├─ model mock\n   ├─ assistant\n   │  ├─ model mock\n   │  ├─ notes.write\n   │  └─ model mock\n   └─ model mock";
    let rows = drawn
        .lines()
        .skip_while(|line| !line.starts_with("STEP"))
        .skip(1)
        .take_while(|line| !line.is_empty());
    assert_eq!(
        rows.map(|row| row.chars().take(20).collect::<String>().trim_end().to_owned())
            .collect::<Vec<_>>()
            .join("\n"),
        tree
    );
}

#[test]
fn a_team_hands_off_or_has_a_model_pick_the_speaker() {
    let mock = Mock::start();
    let teams = "[agents.billing]\nmodel = 'main'\ndescription = 'Knows invoices.'\n\
                 [teams.relay]\nkind = 'handoff'\nmembers = ['assistant', 'billing']\n\
                 [teams.panel]\nkind = 'selected'\nmodel = 'main'\nmembers = ['assistant', 'billing']\nstop_after = 1\n";
    let project = Project::new(&format!("{}{teams}", mock.config()));
    let tools = |team: &str| {
        let run = project.json(&["run", "Help", "--agent", team]).remove(0);
        let calls = project.json(&["calls", "list", "--run", text(&run, "/run_id")]);
        calls.iter().map(|call| text(call, "/tool").to_owned()).collect::<Vec<_>>()
    };
    mock.call(&[("t", "transfer_to_billing", "{}")]);
    assert_eq!(tools("relay"), ["assistant", "transfer_to_billing", "billing"]);
    mock.say("billing");
    assert_eq!(tools("panel"), ["billing"]);
}

#[test]
fn memory_carries_over_to_the_same_user_only() {
    let mock = Mock::start();
    let project = Project::new(&format!("{}memory = {{ ledger = 'chat' }}\n", mock.config()));
    for (user, prompt) in [("ada", "My cat is Pixel"), ("ada", "My cat?"), ("bob", "My cat?")] {
        project.json(&["run", prompt, "--user", user]);
    }
    assert_eq!(
        mock.asked().iter().map(|asked| asked.to_string().contains("Pixel")).collect::<Vec<_>>(),
        [true, true, false]
    );
}
