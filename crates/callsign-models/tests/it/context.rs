//! What a server learns of a run, and where keys go.

use callsign::model::ModelErrorKind;
use callsign::{Context, Principal};
use callsign_models::{Api, RequestOptions};
use serde_json::json;

use crate::answers::Answer;
use crate::server::{Reply, Server};
use crate::support::Ask;

const CHAT: Api = Api::OpenAiChat;
const KEY: &str = "sk-live/0123456789";

fn ok() -> Reply {
    Answer::text("ok").reply(CHAT, false)
}

#[tokio::test]
async fn each_api_has_its_path_and_its_header_for_the_key() {
    let bearer = format!("Bearer {KEY}");
    for (api, version, target, header, value) in [
        (CHAT, None, "/chat/completions", "authorization", &*bearer),
        (Api::OpenAiResponses, None, "/responses", "authorization", &bearer),
        (Api::Anthropic, None, "/v1/messages", "x-api-key", KEY),
        (Api::Gemini, None, "/v1beta/models/m:generateContent", "x-goog-api-key", KEY),
        (CHAT, Some("v"), "/openai/deployments/m/chat/completions?api-version=v", "api-key", KEY),
        (Api::OpenAiResponses, Some("v"), "/openai/responses?api-version=v", "api-key", KEY),
    ] {
        let server = Server::start([Answer::text("ok").reply(api, false)]).await;
        let config = server.config(api).with_base_url(&server.url).with_api_key(format!("{KEY}\n"));
        let config =
            version.into_iter().fold(config, |config, version| config.with_api_version(version));
        Ask::new().of(&config.build().unwrap(), false).await.unwrap();
        let sent = server.last();
        assert_eq!((&*sent.target, sent.header(header)), (target, Some(value)));
        assert_eq!(format!("{:?}{}", sent.headers, sent.body).matches(KEY).count(), 1);
    }
}

#[tokio::test]
async fn a_key_comes_from_its_variable_or_the_runs_credential_or_is_reported_missing() {
    let server = Server::start([ok(), ok()]).await;
    let ask = Ask { context: Context::new().with_secret("llm", KEY), ..Ask::new() };
    ask.of(&server.config(CHAT).with_api_key_env("CARGO_PKG_NAME").build().unwrap(), false)
        .await
        .unwrap();
    assert_eq!(server.last().header("authorization"), Some("Bearer callsign-models"));
    ask.of(&server.config(CHAT).with_credential("llm").build().unwrap(), false).await.unwrap();
    assert_eq!(server.last().header("authorization"), Some(&*format!("Bearer {KEY}")));

    for config in [
        server.config(CHAT).with_api_key_env("NO_SUCH"),
        server.config(CHAT).with_credential("NO_SUCH"),
    ] {
        let error = ask.of(&config.build().unwrap(), false).await.unwrap_err();
        assert!(
            error.kind() == ModelErrorKind::Authentication && error.to_string().contains("NO_SUCH")
        );
    }
    assert_eq!(server.requests().len(), 2);
}

#[tokio::test]
async fn a_hook_gives_each_user_their_key_and_headers() {
    let server = Server::start(vec![ok(); 20]).await;
    let model = server.config(CHAT).with_api_key("common").build().unwrap().with_hook(
        |context| async move {
            let user = context.principal().user().ok_or("nobody is signed in")?;
            Ok(RequestOptions::new()
                .with_api_key(format!("key-{user}"))
                .with_header("x-user", user))
        },
    );
    let ask = async |user: String| {
        Ask { context: Context::new().with_principal(Principal::new(user)), ..Ask::new() }
            .of(&model, false)
            .await
    };
    futures_util::future::try_join_all((0..20).map(|n| ask(format!("u{n}")))).await.unwrap();
    for sent in server.requests() {
        assert_eq!(
            sent.header("authorization").unwrap(),
            format!("Bearer key-{}", sent.header("x-user").unwrap())
        );
    }
    assert!(
        Ask::new().of(&model, false).await.unwrap_err().to_string().contains("nobody is signed in")
    );
    assert!(ask("a\r\nx-admin: 1".to_owned()).await.is_err());
    assert_eq!(server.requests().len(), 20);
}

#[tokio::test]
async fn a_key_is_in_no_error_and_follows_no_redirect() {
    let elsewhere = Server::start([]).await;
    let echo = format!("{KEY} and gateway-token-77 are wrong");
    let server = Server::start([
        Reply::json(401, json!({"error": {"message": echo}})),
        Reply::json(500, json!({"echo": echo}).to_string().replace('/', "\\/")),
        Reply::events([json!({"error": echo})]),
        Reply::json(200, json!({"choices": echo})),
        Reply::json(307, "").header("location", format!("{}/{KEY}", elsewhere.url)),
    ])
    .await;
    let config =
        server.config(CHAT).with_api_key(KEY).with_header("x-gateway", "Bearer gateway-token-77");
    let model = config.build().unwrap();
    for _ in 0..5 {
        let text =
            format!("{:?} {config:?} {model:?}", Ask::new().of(&model, false).await.unwrap_err());
        assert!(
            text.contains("[secret]") && !text.contains("0123456789") && !text.contains("token-77"),
            "{text}"
        );
    }
    assert!(elsewhere.requests().is_empty());
}
