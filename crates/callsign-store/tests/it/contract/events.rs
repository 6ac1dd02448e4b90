use std::collections::HashMap;
use std::time::Duration;

use callsign::Timestamp;
use callsign::internal::Cursor;
use callsign::ledger::LedgerErrorKind;
use futures_util::future::join_all;
use serde_json::json;
use tokio::time::timeout;

use crate::support::app::App;
use crate::support::{Place, append, events_of};

const A_WHILE: Duration = Duration::from_millis(60);

pub(super) async fn an_append_needs_the_right_position(place: Place) {
    let (ledger, (run, events)) = (place.open().await, events_of("write").await);
    let store = &**ledger.store();
    for (from, to, won) in [
        (1, 2, false),
        (0, 2, true),
        (0, 2, false),
        (1, 3, false),
        (3, 4, false),
        (2, events.len(), true),
    ] {
        assert_eq!(
            append(store, (run, &events[..to]), from, None).await.unwrap(),
            won,
            "{from}..{to}"
        );
    }
    store.sync().await.unwrap();
    let other = place.open().await;
    assert_eq!(json!(other.store().load(run, 0).await.unwrap()), json!(events));
    assert_eq!(json!(other.store().load(run, 3).await.unwrap()), json!(events[3..]));
    assert!(other.store().load(run, u64::MAX).await.unwrap().is_empty());
}

pub(super) async fn of_racing_appends_one_wins(place: Place) {
    let (ledgers, (run, events)) =
        (join_all((0..4).map(|_| place.open())).await, events_of("write").await);
    for position in 0..events.len() {
        let racer = |ledger: callsign::Ledger| {
            let events = events[..=position].to_vec();
            tokio::spawn(async move {
                append(&**ledger.store(), (run, &events), position, None).await.unwrap()
            })
        };
        let results = join_all(ledgers.iter().cloned().map(racer)).await;
        assert_eq!(results.into_iter().map(Result::unwrap).filter(|&won| won).count(), 1);
    }
    assert_eq!(ledgers[0].store().load(run, 0).await.unwrap().len(), events.len());
}

pub(super) async fn a_lease_has_one_holder(place: Place) {
    let (one, two) = (place.open().await, place.open().await);
    let (run, other) = (events_of("read").await.0, events_of("read").await.0);
    let lease = one.store().lease(run).await.unwrap().unwrap();
    assert!(one.store().lease(run).await.unwrap().is_none());
    assert!(two.store().lease(run).await.unwrap().is_none());
    assert!(two.store().lease(other).await.unwrap().is_some());
    lease.release().await;
    drop(two.store().lease(run).await.unwrap().unwrap());
    while one.store().lease(run).await.unwrap().is_none() {
        tokio::time::sleep(A_WHILE).await;
    }
}

pub(super) async fn a_waiter_hears_of_another_handles_append(place: Place) {
    let (writer, reader, (run, events)) =
        (place.open().await, place.open().await, events_of("write").await);
    for position in 0..3 {
        let end = reader.store().feed_end().await.unwrap();
        let (mut changed, mut fed) =
            (reader.store().changed(run, position as u64), reader.store().feed_changed(&end));
        assert!(timeout(A_WHILE, &mut fed).await.is_err());
        App::new(&writer).call("read").await;
        fed.await.unwrap();
        assert!(timeout(A_WHILE, &mut changed).await.is_err(), "another run's events woke it");
        assert!(
            append(&**writer.store(), (run, &events[..=position]), position, None).await.unwrap()
        );
        changed.await.unwrap();
    }
    reader.store().changed(run, 2).await.unwrap();
}

pub(super) async fn a_follower_of_the_feed_misses_nothing(place: Place) {
    const RUNS: usize = 24;
    let ledgers = join_all((0..3).map(|_| place.open())).await;
    let length = events_of("write").await.1.len();
    for ledger in ledgers.iter().cycle().take(RUNS) {
        let app = App::new(ledger);
        tokio::spawn(async move { app.call("write").await });
    }
    let follow = async |ledger: &callsign::Ledger| {
        let (mut cursor, mut lengths, mut seen) = (Cursor::default(), HashMap::new(), Vec::new());
        while seen.len() < RUNS * length {
            ledger.store().feed_changed(&cursor).await.unwrap();
            for item in ledger.store().feed(&cursor, 7).await.unwrap() {
                assert_eq!(lengths.insert(item.run, item.position + 1).unwrap_or(0), item.position);
                seen.push((item.run, item.position));
                cursor = item.cursor;
            }
        }
        assert_eq!(ledger.store().feed_end().await.unwrap(), cursor);
        seen
    };
    let (one, two) = tokio::join!(follow(&ledgers[0]), follow(&ledgers[1]));
    assert_eq!(one, two);
    let error = ledgers[0].store().feed(&Cursor("-1".into()), 1).await.unwrap_err();
    assert_eq!(error.kind(), LedgerErrorKind::Invalid);
}

pub(super) async fn cursors_outlast_pruning(place: Place) {
    let ledger = place.open().await;
    let app = App::new(&ledger);
    for _ in 0..2 {
        app.call("write").await;
        let end = ledger.store().feed_end().await.unwrap();
        assert_eq!(ledger.prune(Timestamp::now() + A_WHILE).await.unwrap(), 1);
        assert!(timeout(A_WHILE, ledger.store().feed_changed(&Cursor::default())).await.is_err());
        let run = app.call("read").await.id();
        let first = ledger.store().feed(&end, 1).await.unwrap().remove(0);
        assert_eq!((first.run, first.position), (run, 0));
        assert_eq!(ledger.prune(Timestamp::now() + A_WHILE).await.unwrap(), 1);
    }
}
