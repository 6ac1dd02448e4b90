use std::time::Duration;

use callsign::ledger::{AnswerError, CallQuery, RunQuery};
use callsign::{Answer, CallState, Context, Principal, RunState, Timestamp};
use futures_util::future::join_all;
use serde_json::json;

use crate::support::app::{App, Effects, step};
use crate::support::{Place, append, consent, events_of};

pub(super) async fn a_run_waits_on_one_handle_and_ends_on_another(place: Place) {
    let first = App::new(&place.open().await);
    let run = first.run(&vec![vec![step("guarded", "g"), step("job", "j")]]).await.unwrap();
    assert_eq!((run.state(), first.labels()), (RunState::Waiting, vec!["j".to_owned()]));
    drop(first);

    let (answerer, second) = (place.open().await, App::new(&place.open().await));
    for (key, value) in [("task_id", "j"), ("reason", "protected")] {
        let call = answerer.calls(CallQuery::new().metadata(key, value)).await.unwrap().remove(0);
        answerer.answer(&call, consent(&call)).await.unwrap();
    }
    assert_eq!(answerer.runs(RunQuery::new().resumable()).await.unwrap()[0].id(), run.id());
    assert_eq!(second.runtime.resume(run.id()).await.unwrap().state(), RunState::Completed);
    assert_eq!(second.labels(), ["g"]);
    assert!(answerer.runs(RunQuery::new().resumable()).await.unwrap().is_empty());
}

pub(super) async fn of_racing_verdicts_and_resumers_one_wins(place: Place) {
    let (ledgers, effects) = (join_all((0..4).map(|_| place.open())).await, Effects::default());
    for round in 0..4 {
        let run = App::new(&ledgers[0]).call("guarded").await;
        let (run, call, before) = (run.id(), run.calls()[0].id(), effects.lock().len());
        let racer = |(place, ledger)| {
            let (app, approves) =
                (App::with("app", ledger, effects.clone()), (place + round) % 2 == 0);
            tokio::spawn(async move {
                let verdict = if approves { Answer::approve() } else { Answer::deny() };
                let answered = app.runtime.ledger().answer(call, verdict).await;
                assert!(matches!(answered, Ok(_) | Err(AnswerError::Conflict(_))), "{answered:?}");
                assert_eq!(
                    app.runtime.resume(run).wait_if_busy().await.unwrap().state(),
                    RunState::Completed
                );
                answered.is_ok() == approves
            })
        };
        let approved: Vec<bool> = join_all(ledgers.iter().enumerate().map(racer))
            .await
            .into_iter()
            .map(Result::unwrap)
            .collect();
        assert_eq!(approved, [approved[0]; 4], "the racers disagree about who won");
        assert_eq!(effects.lock().len() - before, usize::from(approved[0]));
    }
}

pub(super) async fn an_idempotency_key_starts_one_run(place: Place) {
    let (ledgers, effects) = (join_all((0..4).map(|_| place.open())).await, Effects::default());
    let key = format!("\0{}", "key".repeat(5000));
    let start = |ledger| {
        let request =
            App::with("app", ledger, effects.clone()).run(&vec![vec![step("write", "w")]]);
        tokio::spawn(request.idempotency_key(&key).into_future())
    };
    let runs: Vec<_> = join_all(ledgers.iter().map(start))
        .await
        .into_iter()
        .map(|run| run.unwrap().unwrap().id())
        .collect();
    assert_eq!(runs, [runs[0]; 4]);
    assert_eq!(ledgers[0].runs(RunQuery::new()).await.unwrap().len(), 1);
    assert_eq!(effects.lock().len(), 1);
}

pub(super) async fn any_text_and_any_number_survive(place: Place) {
    let (ledger, text) = (place.open().await, "\0'\"\\%_$1?1 \u{10ffff}");
    let arguments = format!(
        r#"{{"label":{},"id":9007199254740993,"big":"{}"}}"#,
        json!(text),
        "x".repeat(300_000)
    );
    let context = Context::new().with_principal(Principal::new(text.repeat(1000)));
    let run = App::new(&ledger)
        .run(&vec![vec![("write".into(), arguments.clone())]])
        .context(context)
        .await
        .unwrap();

    let query = CallQuery::new().user(text.repeat(1000)).metadata("label", text).text(text);
    let calls = place.open().await.calls(query).await.unwrap();
    assert_eq!(json!(calls), json!(run.calls()));
    assert!(calls[0].arguments().unwrap().as_str() == arguments);
}

pub(super) async fn pruning_keeps_what_is_needed(place: Place) {
    let ledger = place.open().await;
    let app = App::new(&ledger);
    let after =
        async |run, tool| app.run(&vec![vec![step(tool, "next")]]).after(run).await.unwrap().id();

    let old = app.call("write").await;
    after(old.id(), "write").await;
    let root = app.call("read").await.id();
    let middle = after(root, "read").await;
    let waiting = after(middle, "guarded").await;
    after(root, "read").await;
    // Its driver died while the tool ran.
    let (unknown, events) = events_of("write").await;
    assert!(append(&**ledger.store(), (unknown, &events[..3]), 0, None).await.unwrap());
    assert_eq!(app.runtime.resume(unknown).await.unwrap().calls()[0].state(), CallState::Unknown);
    let before = Timestamp::now() + Duration::from_micros(1);
    let recent = app.call("read").await.id();

    let notes = ledger.table(callsign::internal::RUN_NOTES);
    for run in [old.id(), root] {
        notes.put(&format!("{run}/note"), &run).await.unwrap();
    }

    assert_eq!(ledger.prune(before).await.unwrap(), 3);
    assert_eq!(notes.scan("").await.unwrap(), [(format!("{root}/note"), root)]);
    let kept: Vec<_> =
        ledger.runs(RunQuery::new()).await.unwrap().iter().map(|run| run.id()).collect();
    assert_eq!(kept, [root, middle, waiting, unknown, recent]);
    assert!(ledger.run(old.id()).await.unwrap().is_none());
    assert!(ledger.call(old.calls()[0].id()).await.unwrap().is_none());
    assert_eq!(ledger.prune(before).await.unwrap(), 0);
}
