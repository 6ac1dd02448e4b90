//! The events of a streamed run.

use callsign::{Answer, Progress, RunEvent, RunStream};

use crate::behaviour::support::*;

async fn told(mut stream: RunStream) -> (Vec<String>, callsign::Run) {
    let mut lines = Vec::new();
    while let Some(event) = stream.next().await {
        lines.push(match event {
            RunEvent::Started(_) => "started".into(),
            RunEvent::Text { delta, agent_path, .. } => {
                format!("{}: {delta}", agent_path.join("/"))
            }
            RunEvent::ModelCall(step) => format!("model made {}", step.call_ids().len()),
            RunEvent::Call(call) => {
                format!("{} {}", call.provider_call_id().unwrap(), call.state())
            }
            RunEvent::Waiting(call) => format!("{} asks", call.provider_call_id().unwrap()),
            RunEvent::Progress(_, progress) => {
                format!("{}/{}", progress.done(), progress.total().unwrap())
            }
            other => panic!("{other:?}"),
        });
    }
    (lines, stream.finish().await.unwrap())
}

#[tokio::test]
async fn each_change_is_told_once_and_in_order_across_a_pause() {
    let work = tool("work", |call| {
        call.report(Progress::new(1.0).with_total(2.0));
        call.provider_call_id().unwrap().to_owned()
    });
    let model = callsign::model::ScriptedModel::new()
        .then(calls(&[("work", "{}"), ("work", "{}")]))
        .then_say("all done");
    let runtime = runtime(agent(&model).tool(work), ask("*")).await;

    let (lines, paused) = told(runtime.run("main", "go").stream()).await;
    assert_eq!(
        lines,
        [
            "started",
            "model made 2",
            "call-1 requested",
            "call-2 requested",
            "call-1 asks",
            "call-2 asks"
        ]
    );
    runtime.ledger().answer(&paused.calls()[0], Answer::approve()).await.unwrap();
    runtime.ledger().answer(&paused.calls()[1], Answer::deny()).await.unwrap();
    let (lines, run) = told(runtime.resume(paused.id()).stream()).await;
    let expected = "started, call-1 ready, call-2 denied, call-1 running, 1/2, call-1 completed, main: all , main: done, model made 0";
    assert_eq!(lines.join(", "), expected);
    assert_eq!(output(&run.calls()[0]), "call-1");
}
