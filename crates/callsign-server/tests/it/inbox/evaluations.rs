use callsign::ledger::RunQuery;
use callsign::{Context, Principal};
use callsign_retrieval::{Evaluation, Evaluator};
use callsign_server::Role;

use super::browser::Browser;
use super::{call, page_of};
use crate::support::TestServer;

/// Scores the recorded `lookup {}`, which finds `hidden-7`, and a question that nobody asked.
async fn evaluate(server: &TestServer, relevant: &str, tenant: &str) -> Evaluation {
    let questions = "1\tlookup {}\n2\t<b>Unasked</b>".parse().unwrap();
    let evaluator =
        Evaluator::new(questions, format!("1 0 {relevant} 1\n2 0 other 1").parse().unwrap());
    let context = Context::new().with_principal(Principal::new("ada").with_tenant(tenant));
    let evaluator = evaluator.with_pointer("/document".parse().unwrap()).with_context(context);
    evaluator.recorded(server.ledger(), RunQuery::new()).await.unwrap()
}

#[tokio::test]
async fn an_evaluations_chart_leads_to_its_questions_and_their_calls() {
    let server = TestServer::start().await;
    let (search, mut browser) = (call(&server, "lookup {}").await, Browser::admin(&server).await);
    let (baseline, _) =
        (evaluate(&server, "other", "acme").await, evaluate(&server, "hidden-7", "acme").await);
    let link = browser.get("/inbox/evaluations").await.after(r#"data-row href=""#);
    let best = format!("{link}?band=9");
    browser
        .get(&link)
        .await
        .expect(200, &["0.500", "&lt;b&gt;Unasked", "0.9 to 1.0: 1 question", &best]);
    let page = browser.get(best).await;
    assert!(page.has(page_of(&search)) && !page.has("Unasked"));
    let compared = browser.get(format!("{link}?baseline={}", baseline.id())).await;
    compared.expect(200, &["+0.500", "1 better, 0 worse, 1 the same"]);
}

#[tokio::test]
async fn an_evaluation_is_shown_only_to_those_who_see_all_that_it_scored() {
    let server = TestServer::start().await;
    call(&server, "lookup {}").await;
    let (own, mixed) = (
        evaluate(&server, "hidden-7", "acme").await,
        evaluate(&server, "hidden-7", "globex").await,
    );
    for (tenant, evaluation, sees) in
        [("acme", &own, true), ("globex", &own, false), ("globex", &mixed, false)]
    {
        let mut browser = Browser::user(&server, "grace", tenant, Role::Admin).await;
        assert_eq!(browser.get("/inbox/evaluations").await.has(evaluation.id()), sees);
        assert_eq!(
            browser.get(format!("/inbox/evaluations/{}", evaluation.id())).await.status == 200,
            sees
        );
    }
}
