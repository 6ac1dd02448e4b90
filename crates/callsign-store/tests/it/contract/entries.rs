use callsign::internal::Expect;
use futures_util::future::join_all;
use rand::distr::{Alphanumeric, SampleString};

use crate::support::Place;

pub(super) async fn a_put_goes_ahead_only_as_expected(place: Place) {
    let ledger = place.open().await;
    let (one, two): (&[u8], &[u8]) = (b"\0\xff", b"");
    for (value, expect, done, left) in [
        (None, Expect::Absent, true, None),
        (Some(one), Expect::Value(two), false, None),
        (Some(one), Expect::Absent, true, Some(one)),
        (Some(two), Expect::Absent, false, Some(one)),
        (None, Expect::Absent, false, Some(one)),
        (None, Expect::Value(two), false, Some(one)),
        (Some(two), Expect::Value(one), true, Some(two)),
        (None, Expect::Value(two), true, None),
        (Some(two), Expect::Any, true, Some(two)),
        (Some(one), Expect::Any, true, Some(one)),
        (None, Expect::Any, true, None),
    ] {
        assert_eq!(
            ledger.store().put("t", "k", value, expect).await.unwrap(),
            done,
            "{value:?} {expect:?}"
        );
        assert_eq!(ledger.store().get("t", "k").await.unwrap().as_deref(), left);
    }
    assert!(ledger.store().tables().await.unwrap().is_empty());
}

pub(super) async fn of_racing_puts_one_wins(place: Place) {
    let ledgers = join_all((0..4).map(|_| place.open())).await;
    for (value, expect) in [(Some(&b"v"[..]), Expect::Absent), (None, Expect::Value(b"v"))] {
        let put = |ledger: callsign::Ledger| {
            tokio::spawn(async move { ledger.store().put("t", "k", value, expect).await })
        };
        let results = join_all(ledgers.iter().cloned().map(put)).await;
        assert_eq!(
            results.into_iter().map(|won| won.unwrap().unwrap()).filter(|&won| won).count(),
            1
        );
    }
}

pub(super) async fn a_scan_is_by_bytes(place: Place) {
    let ledger = place.open().await;
    let long = format!("a{}", Alphanumeric.sample_string(&mut rand::rng(), 20_000));
    let mut keys =
        ["", "A", "a", "a\0", "a%", "a_b", "a\u{10ffff}", "b", "é", &long, &format!("{long}x")]
            .map(String::from);
    for key in &keys {
        ledger.store().put("t", key, Some(key.as_bytes()), Expect::Absent).await.unwrap();
    }
    ledger.store().put("t2", "a", Some(b""), Expect::Any).await.unwrap();
    keys.sort();
    for prefix in &keys {
        let wanted = keys
            .iter()
            .filter(|key| key.starts_with(prefix))
            .map(|key| (key.clone(), key.clone().into_bytes()));
        assert!(
            ledger.store().scan("t", prefix).await.unwrap().into_iter().eq(wanted),
            "{:?}",
            prefix.get(..9)
        );
    }
    assert_eq!(ledger.store().tables().await.unwrap(), ["t", "t2"]);
}
