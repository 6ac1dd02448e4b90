//! `index`, `eval` and `[indexes]`.

use serde_json::{Value, json};

use crate::support::{Mock, Project, Ran};

const INDEX: &str = "[indexes.help]\npath = 'index'\n";

/// Runs a command line that has no quoted word.
fn run(project: &Project, line: &str) -> Ran {
    project.run(&line.split_whitespace().collect::<Vec<_>>())
}

fn eval(project: &Project, options: &str) -> Ran {
    run(project, &format!("eval --queries questions.csv --qrels judgements.csv {options}"))
}

fn shop(config: &str) -> Project {
    let project = Project::new(config);
    project.write("help/refunds.md", "# Refunds\nWe refund an order within five days.");
    project.write("help/hours.md", "# Opening hours\nWe are open from nine to five.");
    project.write(
        "questions.csv",
        "id,text\nq1,How long does a refund take?\nq2,Can I come at ten?\n",
    );
    project.write("judgements.csv", "query-id,corpus-id,score\nq1,refunds.md,1\nq2,hours.md,1\n");
    run(&project, "index help --into index").exits(0).says("2 documents added");
    project
}

fn shop_with_agent(model: &Mock, agent: &str) -> Project {
    let main = format!("api = 'openai-chat'\nbase_url = '{}/v1'\nmodel = 'mock'", model.url);
    shop(&format!("{INDEX}[models.main]\n{main}\n[agents.assistant]\nmodel = 'main'\n{agent}"))
}

#[test]
fn an_index_is_scored_held_to_a_minimum_improved_and_compared() {
    let project = shop("");
    let before = eval(&project, "--index index --name before --json").exits(0).object();
    let measures =
        ["recall", "precision", "mrr", "ndcg"].map(|name| before[name].as_f64().unwrap());
    assert_eq!(measures, [0.5, 0.05, 0.5, 0.5]);
    assert_eq!(before["questions"][0]["missed"], json!(["hours.md"]));
    eval(&project, "--index index --min ndcg=0.5,recall=0.6")
        .exits(1)
        .says("recall is 0.5000, under");

    project.write("help/hours.md", "# Opening hours\nCome between nine and five.");
    assert_eq!(run(&project, "index help --into index --json").exits(0).object()["updated"], 1);
    eval(&project, "--index index --name after --min ndcg=1").exits(0).says("1.0000");
    run(&project, "eval compare before after").exits(0).says("1 question better, 0 worse");
    assert_eq!(
        run(&project, "eval compare after before --json").exits(0).object()["change"]["mrr"],
        -0.5
    );
    assert_eq!(run(&project, "eval show before --json").exits(0).object(), before);
    assert_eq!(project.json(&["eval", "list"]).len(), 3);
    run(&project, "eval list").exits(0).says("tool index.search");
}

#[test]
fn an_agent_searches_a_configs_index_and_is_scored_live_and_from_the_ledger() {
    let model = Mock::start();
    let project = shop_with_agent(&model, "tools = ['help.search']");
    model.call(&[("1", "search", r#"{"query":"refund"}"#)]).say("Five days.").say("Surely.");
    let live =
        eval(&project, "--concurrency 1 --json").exits(0).says("no search was made").object();
    assert_eq!((&live["recall"], &live["subject"]), (&json!(0.5), &json!("agent assistant")));

    let requests = model.seen("/v1/chat/completions").into_iter().map(|seen| seen.body);
    let sent = Value::from_iter(requests).to_string();
    assert!(sent.contains("within five days") && !sent.contains("refunds.md"), "{sent}");
    let recorded =
        eval(&project, "--recorded --agent assistant --since 1h --json").exits(0).object();
    assert_eq!(recorded["questions"], live["questions"]);
    assert_eq!(eval(&project, "--recorded --user nobody --json").exits(0).object()["recall"], 0.0);
}

#[test]
fn an_index_is_an_agents_memory() {
    let model = Mock::start();
    let project = shop_with_agent(&model, "memory = { index = 'help' }");
    model.say("Five days.").say("Surely.");
    eval(&project, "--concurrency 1").exits(0);
    assert!(model.seen("/v1/chat/completions")[0].body.to_string().contains("within five days"));
}

#[test]
fn a_tenants_documents_are_found_only_in_that_tenant() {
    let project = shop(INDEX);
    run(&project, "index help --into index --tenant acme").exits(0).says("2 removed");
    run(&project, "index help --into index").exits(2).says("indexed for the tenant \"acme\"");
    let recall = |options| eval(&project, options).exits(0).object()["recall"].clone();
    assert_eq!(recall("--tool help.search --argument limit:=1 --tenant acme --json"), 0.5);
    assert_eq!(recall("--tool help.search --tenant globex --json"), 0.0);
}

#[test]
fn calls_that_wait_or_fail_leave_the_evaluation_unfinished() {
    let project =
        shop("[indexes.help]\npath = 'later'\n[tools.find]\ndescription = 'In the client.'\n");
    eval(&project, "--tool find --min ndcg=0").exits(3).says("2 of them waiting");
    eval(&project, "--tool help.search").exits(1).says("there is no index in");
    run(&project, "index help --into later").exits(0);
    assert_eq!(eval(&project, "--tool help.search --json").exits(0).object()["recall"], 0.5);
}

#[test]
fn mistakes_are_named() {
    let project = shop(INDEX);
    run(&project, "index nowhere --into new").exits(2).says("nowhere");
    assert!(!project.path("new").exists());
    run(&project, "index help --into help").exits(2).says("new or empty folder");
    run(&project, "eval --index index").exits(2).says("--qrels");
    for (options, cause) in [
        ("", "say what to score"),
        ("--index help", "there is no index in help"),
        ("--tool search", "help.search"),
        ("--tool help.search --query-argument q", "--query-argument"),
        ("--agent nobody", "no agent named"),
        ("--index index --k 0", "--k"),
        ("--index index --min map=0.5", "recall, precision, mrr, ndcg"),
        ("--index index --min ndcg=50", "from 0 to 1"),
        ("--index index --ids ids", "not a JSON pointer"),
        ("--recorded --restart", "--restart"),
    ] {
        eval(&project, options).exits(2).says(cause);
    }
    project.write("judgements.csv", "query-id,corpus-id,score\nq1,refunds.md,high\n");
    eval(&project, "--index index").exits(2).says("judgements.csv: line 2: the score \"high\"");
}

#[test]
fn a_configured_index_is_checked_and_is_searched_as_deep_as_is_scored() {
    let project = shop(&format!("{INDEX}limit = 1\n"));
    project.write("questions.csv", "id,text\nq1,five\n");
    project.write("judgements.csv", "query-id,corpus-id,score\nq1,refunds.md,1\nq1,hours.md,1\n");
    assert_eq!(eval(&project, "--tool help.search --k 2 --json").exits(0).object()["recall"], 1.0);

    run(&project, "eval --index index --queries nope.csv --qrels judgements.csv").exits(2);
    run(&project, "check").exits(0).says("index help");
    Project::new(INDEX).run(&["check"]).exits(1).says("there is no index");
}

#[test]
fn an_evaluation_leaves_nothing_in_the_agents_memory() {
    let model = Mock::start();
    let project = shop_with_agent(&model, "memory = { ledger = 'notes' }");
    model.say("One.").say("Two.").say("Three.");
    eval(&project, "--concurrency 1").exits(0);
    run(&project, "run refund").exits(0);
    assert!(!model.asked()[2].to_string().contains("How long"));
}
