#[path = "../../examples/recall_from_metadata.rs"]
#[allow(dead_code, reason = "its `main` prints what `run` writes")]
mod recall_from_metadata;

#[tokio::test]
async fn recall_is_scored_from_the_ledger() {
    let mut out = Vec::new();
    recall_from_metadata::run(&mut out).await.unwrap();
    let expected = r#"q2: recall 0.00, found [], missed ["hours.md"]
q1: recall 0.50, found ["refunds.md"], missed ["returns.md"]
recall@10: 0.25
"#;
    assert_eq!(String::from_utf8(out).unwrap(), expected);
}
