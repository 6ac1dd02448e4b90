//! Recall from metadata: a search tool tells the model passages and the application their ids, and
//! recall is scored from what the ledger recorded.
//!
//! ```text
//! cargo run -p callsign-retrieval --example recall_from_metadata
//! ```

use std::io::Write;

use callsign::ledger::RunQuery;
use callsign::model::ScriptedModel;
use callsign::{Agent, BoxError, Runtime};
use callsign_retrieval::{Evaluator, Index, Judgements, Measure, Questions, Search};

const DOCUMENTS: [(&str, &str); 3] = [
    ("refunds.md", "# Refunds\nWe refund an order within five days of its return."),
    ("returns.md", "# Sending things back\nPrint a label and hand the parcel to any post office."),
    ("hours.md", "# Opening hours\nThe shop is open from nine to five."),
];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), BoxError> {
    run(&mut std::io::stdout()).await
}

pub(crate) async fn run(out: &mut impl Write) -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    for (name, text) in DOCUMENTS {
        std::fs::write(folder.path().join(name), text)?;
    }
    let index = Index::open_or_create(folder.path().join("index"), None)?;
    index.update(folder.path()).run()?;

    // A script stands in for a model, so that this runs with no key. It answers the second
    // question without looking.
    let model = ScriptedModel::new()
        .then_call("call-1", "search", r#"{"query": "refund"}"#)
        .then_say("Within five days of the return.")
        .then_say("Probably at eight.");
    let agent = Agent::builder("support", model).tool(Search::new(index)).build()?;
    let runtime = Runtime::builder("shop").agent(agent).build()?;

    let questions =
        Questions::from_iter([("q1", "How do I get my money back?"), ("q2", "When do you open?")]);
    for (_, question) in questions.iter() {
        runtime.run("support", question).await?;
    }

    // Later, and with nothing but the ledger.
    let judgements = Judgements::from_iter([
        ("q1", "refunds.md", 2),
        ("q1", "returns.md", 1),
        ("q2", "hours.md", 1),
    ]);
    let evaluation =
        Evaluator::new(questions, judgements).recorded(runtime.ledger(), RunQuery::new()).await?;
    for question in evaluation.questions() {
        let (recall, found, missed) =
            (question.scores().get(Measure::Recall), question.document_ids(), question.missed());
        writeln!(out, "{}: recall {recall:.2}, found {found:?}, missed {missed:?}", question.id())?;
    }
    Ok(writeln!(out, "recall@{}: {:.2}", evaluation.k(), evaluation.scores().get(Measure::Recall))?)
}
