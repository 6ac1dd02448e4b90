//! What is particular to a ledger in a file.

use std::fs;

use callsign::ledger::{CallQuery, LedgerError, LedgerErrorKind};
use callsign::{Answer, CallState, RunError, RunState};
use futures_util::future::join_all;
use rusqlite::Connection;

use crate::support::app::{App, step};
use crate::support::{Place, child, events_of, listing, populate};

fn sql(place: &Place, statements: &str) -> Connection {
    let connection = Connection::open(place.path()).unwrap();
    connection.execute_batch(statements).unwrap();
    connection
}

/// The error with which a file is refused. It names the file, which is left as it was.
async fn refusal(place: &Place) -> LedgerError {
    let before = fs::read(place.path()).unwrap();
    let error = callsign_store::open(&place.url()).await.unwrap_err();
    assert!(error.to_string().contains("ledger.db"), "{error}");
    assert!(fs::read(place.path()).unwrap() == before, "the file was changed");
    error
}

#[cfg(unix)]
#[tokio::test]
async fn its_files_and_directories_are_private() {
    use std::os::unix::fs::PermissionsExt;

    let top = tempfile::tempdir().unwrap();
    let directory = top.path().join("a b/?c");
    let ledger = callsign_store::open_file(directory.join("ledger.db")).await.unwrap();
    App::new(&ledger).call("write").await;
    let mode = |path: &std::path::Path| path.metadata().unwrap().permissions().mode() & 0o777;
    let modes: Vec<_> =
        fs::read_dir(&directory).unwrap().map(|file| mode(&file.unwrap().path())).collect();
    assert_eq!((mode(&directory), modes), (0o700, vec![0o600; 4]));
}

#[tokio::test]
async fn a_bad_url_is_refused_without_being_repeated() {
    for url in [
        "",
        "ledger.db",
        "sqlite://",
        "sqlite://:memory:",
        "mysql://ada:hunter2@db",
        "postgres://ada:hunter2@db:x",
    ] {
        let error = callsign_store::open(url).await.unwrap_err();
        assert_eq!(error.kind(), LedgerErrorKind::Invalid, "{url}");
        assert!(!error.to_string().contains("hunter2"));
    }
    let error = callsign_store::open_file(tempfile::tempdir().unwrap().path()).await.unwrap_err();
    assert!(error.to_string().contains("is a directory"), "{error}");
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched() {
    let place = Place::sqlite();
    drop(place.open().await);
    sql(&place, "PRAGMA user_version = 2");
    assert_eq!(refusal(&place).await.kind(), LedgerErrorKind::NewerFormat);
}

#[tokio::test]
async fn other_files_are_refused_untouched() {
    let place = Place::sqlite();
    sql(&place, "CREATE TABLE orders (id)");
    assert_eq!(refusal(&place).await.kind(), LedgerErrorKind::Damaged);
    fs::write(place.path(), "Dear diary, ".repeat(1000)).unwrap();
    assert_eq!(refusal(&place).await.kind(), LedgerErrorKind::Damaged);
}

#[tokio::test]
async fn a_damaged_ledger_says_so_and_runs_nothing() {
    for damage in [
        "UPDATE events SET body = '{' WHERE position = 1",
        "DELETE FROM events WHERE position = 2",
        "DROP TABLE behind",
        "PRAGMA writable_schema = ON; UPDATE sqlite_schema SET rootpage = 3 WHERE name = 'events'",
    ] {
        let place = Place::sqlite();
        let ledger = place.open().await;
        let run = App::new(&ledger).call("guarded").await;
        ledger.answer(&run.calls()[0], Answer::approve()).await.unwrap();
        sql(&place, damage);

        let resumed = async {
            let app = App::new(&callsign_store::open(&place.url()).await?);
            app.runtime.resume(run.id()).await.inspect_err(|_| assert!(app.labels().is_empty()))
        };
        let result = resumed.await;
        assert!(
            matches!(&result, Err(RunError::Ledger(error)) if error.kind() == LedgerErrorKind::Damaged),
            "{damage}: {result:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_locked_ledger_is_waited_for_and_then_reported() {
    let place = Place::sqlite();
    let ledger = place.open().await;
    let (app, lock) = (App::new(&ledger), sql(&place, "BEGIN IMMEDIATE"));
    let result = app.run(&vec![vec![step("write", "w")]]).await;
    assert!(
        matches!(&result, Err(RunError::Ledger(error)) if error.kind() == LedgerErrorKind::Locked),
        "{result:?}"
    );
    assert!(app.labels().is_empty());
    assert!(
        place.open().await.calls(CallQuery::new()).await.unwrap().is_empty(),
        "it can still be read"
    );

    // There is one thread here, so the lock goes only if waiting does not block it.
    let unlock = async {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        drop(lock);
    };
    assert_eq!(tokio::join!(app.call("write"), unlock).0.state(), RunState::Completed);
}

#[tokio::test]
async fn many_can_create_it_at_once() {
    let place = Place::sqlite();
    let ledgers = join_all((0..8).map(|_| place.open())).await;
    let run = App::new(&ledgers[0]).call("read").await.id();
    assert!(ledgers[7].run(run).await.unwrap().is_some());
}

#[tokio::test]
async fn a_lease_ends_with_its_process_though_a_child_lives_on() {
    if let Ok(argument) = std::env::var("CHILD") {
        let (run, url) = argument.split_once(' ').unwrap();
        let ledger = callsign_store::open(url).await.unwrap();
        let _lease = ledger.store().lease(run.parse().unwrap()).await.unwrap().unwrap();
        // Closing a second handle must not drop the process's locks.
        drop(callsign_store::open(url).await.unwrap());
        // It shares this process's input, and ends when the test closes that.
        let _child = cfg!(unix).then(|| tokio::process::Command::new("cat").spawn().unwrap());
        println!("ready now");
        return std::future::pending().await;
    }
    let (place, run) = (Place::sqlite(), events_of("read").await.0);
    let test = "sqlite::a_lease_ends_with_its_process_though_a_child_lives_on";
    let (mut holder, _) = child(test, &format!("{run} {}", place.url())).await;
    let (ledger, _input) = (place.open().await, holder.stdin.take());
    assert!(ledger.store().lease(run).await.unwrap().is_none());
    holder.kill().await.unwrap();
    assert!(ledger.store().lease(run).await.unwrap().is_some());
}

#[tokio::test]
async fn lists_are_rebuilt_from_the_events() {
    let place = Place::sqlite();
    let ledger = place.open().await;
    populate(&ledger, 7).await;
    let protected = async || {
        ledger.calls(CallQuery::new().metadata("reason", "protected")).await.unwrap().len()
    };
    let before = (listing(&ledger).await, protected().await);
    sql(&place, "DELETE FROM terms; DELETE FROM runs; UPDATE calls SET record = 'x'");
    assert_eq!(ledger.calls(CallQuery::new()).await.unwrap_err().kind(), LedgerErrorKind::Damaged);
    assert_eq!(callsign_store::rebuild(&place.url()).await.unwrap(), 7);
    assert_eq!((listing(&ledger).await, protected().await), before);
    assert!(before.1 > 0);
}

#[tokio::test]
async fn lists_hold_what_a_killed_process_had_yet_to_write_to_them() {
    if let Ok(url) = std::env::var("CHILD") {
        let ledger = callsign_store::open(&url).await.unwrap();
        let app = App::new(&ledger);
        let (_, _) = (app.call("write").await, app.call("guarded").await);
        println!("ready now");
        return std::future::pending().await;
    }
    let place = Place::sqlite();
    let test = "sqlite::lists_hold_what_a_killed_process_had_yet_to_write_to_them";
    child(test, &place.url()).await.0.kill().await.unwrap();
    let behind = || {
        let count = "SELECT count(*) FROM behind";
        sql(&place, "").query_row(count, [], |row| row.get::<_, i64>(0)).unwrap()
    };
    assert_eq!(behind(), 2);

    let calls = place.open().await.calls(CallQuery::new()).await.unwrap();
    let states: Vec<_> = calls.iter().map(|call| call.state()).collect();
    assert_eq!((states, behind()), (vec![CallState::Completed, CallState::Waiting], 0));
}

#[tokio::test]
async fn lists_that_two_writers_leave_behind_by_turns_are_those_of_the_events() {
    let place = Place::sqlite();
    let ledgers = [place.open().await, place.open().await];
    let apps = ledgers.each_ref().map(App::new);
    let script =
        vec![vec![step("write", "a")], vec![step("guarded", "b")], vec![step("read", "c")]];
    let runs = (0..60).map(|n| {
        let (ledgers, apps, script) = (&ledgers, &apps, &script);
        async move {
            let run = apps[n % 2].run(script).await.unwrap();
            let call = run.approvals().next().unwrap();
            ledgers[n / 2 % 2].answer(call, Answer::approve()).await.unwrap();
            apps[n / 4 % 2].runtime.resume(run.id()).await.unwrap().state()
        }
    });
    assert_eq!(join_all(runs).await, [RunState::Completed; 60]);

    let listed = listing(&ledgers[0]).await;
    drop((apps, ledgers));
    let ledger = place.open().await;
    assert_eq!(listing(&ledger).await, listed);
    callsign_store::rebuild(&place.url()).await.unwrap();
    assert_eq!(listing(&ledger).await, listed);
}
