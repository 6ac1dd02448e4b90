use serde_json::{Value, json};

use super::provider::{Provider, challenge_of, merged, query_of};
use crate::inbox::browser::{Browser, Page};

/// Goes to the provider, which signs an ID token with these changes, and comes back with `more`.
async fn sign_in(provider: &Provider, browser: &mut Browser, changes: Value, more: &str) -> Page {
    let link = browser.get("/sign-in?next=/inbox/tools").await.after(r#"primary" href=""#);
    let asked = query_of(browser.get(link).await.location());
    assert_eq!((&*asked["code_challenge_method"], &*asked["client_id"]), ("S256", "inbox"));
    let claims = provider.claims(json!({"aud": "inbox", "nonce": asked["nonce"]}));
    provider.script.lock().id_token = provider.key.sign(&merged(claims, changes));
    let page =
        browser.get(format!("{}?state={}&{more}", asked["redirect_uri"], asked["state"])).await;
    if let Some(verifier) = provider.script.lock().token_request.remove("code_verifier") {
        assert_eq!(challenge_of(&verifier), asked["code_challenge"]);
    }
    page
}

#[tokio::test]
async fn a_browser_signs_in_with_pkce_and_goes_where_it_was_going() {
    let provider = Provider::start().await;
    let server = provider.server(json!({})).await;
    let mut browser = Browser::new(&server);
    assert_eq!(
        sign_in(&provider, &mut browser, json!({}), "code=c1").await.location(),
        "/inbox/tools"
    );
    assert_eq!(provider.script.lock().token_request["code"], "c1");
    assert_eq!(browser.cookies.len(), 1);
    browser.get("/inbox").await.expect(200, &["grace", "Approver", "acme"]);
}

#[tokio::test]
async fn claims_that_the_id_token_lacks_come_from_the_user_info_of_the_same_user() {
    let provider = Provider::start().await;
    let server = provider.server(json!({})).await;
    let mut browser = Browser::new(&server);
    for (subject, status) in [("eve", 401), ("grace", 303)] {
        provider.script.lock().user_info =
            json!({"sub": subject, "roles": "caller", "org": "globex"});
        assert_eq!(
            sign_in(&provider, &mut browser, json!({"roles": null}), "code=c").await.status,
            status
        );
    }
    browser.get("/inbox").await.expect(200, &["Caller", "acme"]);
}

#[tokio::test]
async fn no_session_comes_of_an_answer_that_is_not_for_this_sign_in() {
    let provider = Provider::start().await;
    let server = provider.server(json!({})).await;
    let mut browser = Browser::new(&server);
    for (changes, more, status, why) in [
        (json!({"nonce": "old"}), "code=c", 401, "another sign-in"),
        (json!({"nonce": null}), "code=c", 401, "another sign-in"),
        (json!({"aud": ["inbox", "other"], "azp": "other"}), "code=c", 401, "another sign-in"),
        (json!({"aud": "callsign"}), "code=c", 401, "another audience"),
        (json!({"roles": ["guest"]}), "code=c", 403, "no role here"),
        (json!({}), "code=c&iss=https://other.test", 401, "another provider"),
        (json!({}), "error=access_denied", 403, "access_denied"),
    ] {
        sign_in(&provider, &mut browser, changes, more).await.expect(status, &[why]);
        assert!(browser.cookies.is_empty());
    }
    browser
        .post("/sign-in", &[("token", &provider.token(json!({})))])
        .await
        .expect(403, &["single sign-on"]);
    browser.get("/sign-in/callback?code=c&state=").await.expect(400, &["start again"]);
    browser.get("/sign-in/provider").await;
    browser.get("/sign-in/callback?code=c&state=anothers").await.expect(400, &["start again"]);
}
