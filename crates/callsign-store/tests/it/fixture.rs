//! Ledgers written by earlier releases, which every later one must open and resume.
//!
//! A committed fixture never changes. To add one for a release, run this test with
//! `WRITE_FIXTURE=VERSION`.

use std::fs;
use std::path::Path;

use callsign::ledger::{CallQuery, RunQuery};
use callsign::{Answer, CallState, Context, Ledger, Principal, RunState};

use crate::support::app::{App, delegate, step};
use crate::support::{Place, append, consent, events_of, finish, listing};

fn ada() -> Context {
    Context::new()
        .with_principal(Principal::new("ada").with_tenant("acme"))
        .with_value("region", "eu")
}

fn keyed(app: &App) -> callsign::RunRequest {
    let deep = delegate(&vec![vec![step("asks", "deep")]]);
    let turn =
        vec![step("write", "sibling"), step("guarded", "approval"), step("job", "result"), deep];
    app.run(&vec![turn, vec![step("write", "last")]]).context(ada()).idempotency_key("key")
}

/// No wait in it expires, so that it holds on any date.
async fn write(ledger: &Ledger) {
    let app = App::new(ledger);
    let first =
        app.run(&vec![vec![step("read", "a"), step("broken", "b")]]).context(ada()).await.unwrap();
    keyed(&app).after(first.id()).await.unwrap();

    let answered =
        app.run(&vec![vec![step("guarded", "ready"), step("asks", "denied")]]).await.unwrap();
    ledger.answer(&answered.calls()[0], consent(&answered.calls()[0])).await.unwrap();
    ledger.answer(&answered.calls()[1], Answer::deny().with_reason("No.")).await.unwrap();
    ledger.cancel(app.call("guarded").await.id()).await.unwrap();
    let (crashed, events) = events_of("write").await;
    assert!(append(&**ledger.store(), (crashed, &events[..3]), 0, None).await.unwrap());
    ledger
        .store()
        .put("notes", "key", Some(b"value"), callsign::internal::Expect::Absent)
        .await
        .unwrap();
}

async fn check(place: &Place) {
    let ledger = place.open().await;
    let count = async |query| ledger.calls(query).await.unwrap().len();
    assert_eq!(
        count(CallQuery::new().state(CallState::Waiting).user("ada").tenant(Some("acme"))).await,
        3
    );
    assert_eq!(
        count(
            CallQuery::new().metadata("task_id", "result").provider_call_id("call-2").tool("job")
        )
        .await,
        1
    );
    assert_eq!(ledger.store().get("notes", "key").await.unwrap().unwrap(), b"value");
    let stored = listing(&ledger).await;
    assert_eq!(callsign_store::rebuild(&place.url()).await.unwrap(), 5);
    assert_eq!(listing(&ledger).await, stored, "its lists are not what its events now give");

    let (app, runs) = (App::new(&ledger), ledger.runs(RunQuery::new()).await.unwrap());
    let again = keyed(&app).after(runs[0].id()).record().await.unwrap();
    assert_eq!((again.id(), again.values()), (runs[1].id(), ada().values()));
    let mut states = Vec::new();
    for run in runs {
        states.push(finish(&app, run.id()).await.state());
    }
    let done = RunState::Completed;
    assert_eq!(states, [done, done, done, RunState::Cancelled, done]);
    let mut labels = app.labels();
    labels.sort();
    assert_eq!(labels, ["approval", "deep", "last", "ready"]);
    assert_eq!(count(CallQuery::new().state(CallState::Unknown)).await, 1);
}

#[tokio::test]
async fn a_ledger_of_any_release_is_opened_and_resumed() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    if let Ok(version) = std::env::var("WRITE_FIXTURE") {
        let (place, path) = (Place::sqlite(), fixtures.join(format!("{version}.sqlite")));
        write(&place.open().await).await;
        let written = rusqlite::Connection::open(place.path()).unwrap();
        written.execute("VACUUM INTO ?1", [path.to_str().unwrap()]).unwrap();
    }
    let files: Vec<_> = fs::read_dir(fixtures).unwrap().map(|file| file.unwrap().path()).collect();
    assert!(!files.is_empty());
    for file in files {
        println!("{}", file.display());
        let place = Place::sqlite();
        fs::write(place.path(), fs::read(file).unwrap()).unwrap();
        check(&place).await;
    }
}
