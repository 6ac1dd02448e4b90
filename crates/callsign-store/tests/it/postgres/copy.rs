use callsign::internal::Expect;
use callsign::{RunState, Timestamp};
use callsign_store::{CopyError, copy};

use super::operator;
use crate::support::app::App;
use crate::support::{Place, finish, listing, populate};

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_copy_goes_on_where_its_source_stopped() {
    let (from, to) = (Place::sqlite(), Place::postgres());
    let source = from.open().await;
    let app = App::new(&source);
    app.call("read").await;
    let waiting = app.call("guarded").await.id();
    assert_eq!(source.prune(Timestamp::now()).await.unwrap(), 1);
    assert_eq!(copy(&from.url(), &to.url()).await.unwrap().waiting_calls(), 1);

    // A second copy completes the first.
    populate(&source, 7).await;
    let cursor = source.store().feed_end().await.unwrap();
    let last = app.call("read").await.id();
    source.store().put("cursors", "k", Some(b"v"), Expect::Any).await.unwrap();
    let copied = copy(&from.url(), &to.url()).await.unwrap();
    assert_eq!((copied.runs(), copied.entries()), (9, 1));

    let target = to.open().await;
    assert_eq!(listing(&target).await, listing(&source).await);
    let next = target.store().feed(&cursor, 1).await.unwrap().remove(0);
    assert_eq!((next.run, next.position), (last, 0), "a saved cursor has moved");
    let app = App::new(&target);
    assert_eq!((finish(&app, waiting).await.state(), app.labels().len()), (RunState::Completed, 1));
    let end = source.store().feed_end().await.unwrap();
    assert_eq!(target.store().feed(&end, 1).await.unwrap()[0].run, waiting);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_copy_refuses_a_ledger_in_use_and_notices_a_difference() {
    let (from, to) = (Place::sqlite(), Place::postgres());
    let again = async || copy(&from.url(), &to.url()).await;
    assert!(matches!(again().await, Err(CopyError::Ledger(_))) && !from.path().exists());

    let source = from.open().await;
    let run = App::new(&source).call("guarded").await.id();
    let lease = source.store().lease(run).await.unwrap();
    assert!(matches!(again().await, Err(CopyError::SourceInUse)));
    drop(lease);
    again().await.unwrap();

    operator(&to)
        .await
        .batch_execute("UPDATE calls SET record = replace(record, 'protected', 'x')")
        .await
        .unwrap();
    assert!(matches!(again().await, Err(CopyError::Mismatch(_))));
    finish(&App::new(&to.open().await), run).await;
    assert!(matches!(again().await, Err(CopyError::TargetInUse(_))));
}
