//! Where credentials come from, and how they are kept.

use callsign::internal::Expect;
use callsign::{Context, Credentials, Ledger, Principal, Timestamp};
use callsign_vault::{CredentialConfig, Token, Vault, VaultError, VaultErrorKind, VaultKey};
use serde_json::{Value, json};

use crate::support::{ada, at_rest, key, of, resolved, vault};

async fn failure(vault: &Vault, context: &Context, audience: &str) -> VaultError {
    *vault.resolve(context, audience).await.unwrap_err().downcast().unwrap()
}

#[tokio::test]
async fn a_secret_is_its_principals_alone_until_it_is_removed() {
    let ledger = Ledger::in_memory();
    let (vault, other_process) = (vault(&ledger, []), vault(&ledger, []));
    vault.set(&ada(), "crm", Token::new("token-of-ada")).await.unwrap();
    vault.set(&Principal::new("bob"), "mail", Token::new("token-of-bob")).await.unwrap();

    assert_eq!(resolved(&other_process, &of("ada"), "crm").await, "token-of-ada");
    let namesake = Context::new().with_principal(ada().with_tenant("acme"));
    for (context, audience) in
        [(of("bob"), "crm"), (of("ada"), "mail"), (namesake, "crm"), (Context::new(), "crm")]
    {
        assert_eq!(resolved(&vault, &context, audience).await, "none");
    }
    let (all, own) = (vault.list(None).await.unwrap(), vault.list(Some(&ada())).await.unwrap());
    assert_eq!(
        (all.len(), own.len(), own[0].audience(), own[0].principal()),
        (2, 1, "crm", Some(&ada()))
    );
    assert!(!format!("{}{all:?}{vault:?}", at_rest(&ledger).await).contains("token-of"));

    assert_eq!(
        [vault.remove(&ada(), "crm").await.unwrap(), vault.remove(&ada(), "crm").await.unwrap()],
        [true, false]
    );
    assert_eq!(resolved(&other_process, &of("ada"), "crm").await, "none");
}

#[tokio::test]
async fn shared_and_per_user_never_stand_in_for_each_other() {
    let ledger = Ledger::in_memory();
    let (per_user, shared) =
        (vault(&ledger, []), vault(&ledger, [("crm", CredentialConfig::shared())]));
    per_user.set(&ada(), "crm", Token::new("own")).await.unwrap();
    assert_eq!(resolved(&shared, &of("ada").with_secret("crm", "given"), "crm").await, "none");

    shared.set_shared("crm", Token::new("common")).await.unwrap();
    assert_eq!(resolved(&shared, &of("ada"), "crm").await, "common");
    assert_eq!(resolved(&per_user, &of("bob"), "crm").await, "none");
    assert_eq!(resolved(&per_user, &Context::new(), "crm").await, "none");
    assert!(shared.remove_shared("crm").await.unwrap());
    assert_eq!(resolved(&per_user, &of("ada"), "crm").await, "own");
}

#[tokio::test]
async fn a_refused_secret_gives_way_to_the_next_and_is_not_deleted() {
    let ledger = Ledger::in_memory();
    let (vault, context) = (vault(&ledger, []), of("ada").with_secret("crm", "given"));
    vault.set(&ada(), "crm", Token::new("stored")).await.unwrap();
    for expected in ["given", "stored", "none"] {
        assert_eq!(resolved(&vault, &context, "crm").await, expected);
        vault.refused(&context, "crm", &expected.into()).await;
    }
    assert_eq!(resolved(&vault, &of("bob").with_secret("crm", "given"), "crm").await, "given");
    assert_eq!(resolved(&crate::support::vault(&ledger, []), &of("ada"), "crm").await, "stored");
    vault.set(&ada(), "crm", Token::new("stored")).await.unwrap();
    assert_eq!(resolved(&vault, &context, "crm").await, "stored");
}

#[tokio::test]
async fn the_environment_and_expiry_are_read_at_each_use() {
    let [set, unset] = ["CARGO_PKG_NAME", "NO_SUCH_VARIABLE"].map(CredentialConfig::from_env);
    let vault = vault(&Ledger::in_memory(), [("a", set), ("b", unset)]);
    vault.set(&ada(), "c", Token::new("old").with_expiry(Timestamp::now())).await.unwrap();
    for (audience, expected) in [("a", "callsign-vault"), ("b", "none"), ("c", "none")] {
        assert_eq!(resolved(&vault, &of("ada"), audience).await, expected);
    }
}

#[tokio::test]
async fn what_would_never_be_used_is_not_stored() {
    let vault = vault(
        &Ledger::in_memory(),
        [("all", CredentialConfig::shared()), ("env", CredentialConfig::from_env("V"))],
    );
    for (outcome, says) in [
        (vault.set(&ada(), "crm", Token::new(" ")).await, "is empty"),
        (vault.set(&ada(), "", Token::new("t")).await, "name of an audience"),
        (vault.set(&ada(), "all", Token::new("t")).await, "is shared"),
        (vault.set_shared("crm", Token::new("t")).await, "is per-user"),
        (vault.set_shared("env", Token::new("t")).await, "environment"),
        (vault.set(&ada(), "crm", Token::from_refresh_token("r")).await, "`oauth`"),
    ] {
        let error = outcome.unwrap_err();
        assert!(
            error.kind() == VaultErrorKind::Invalid && error.to_string().contains(says),
            "{error}"
        );
    }
    assert_eq!(vault.list(None).await.unwrap(), []);
}

#[tokio::test]
async fn a_record_that_was_moved_changed_or_written_by_a_later_release_does_not_open() {
    let ledger = Ledger::in_memory();
    let vault = vault(&ledger, []);
    vault.set(&ada(), "crm", Token::new("token-of-ada")).await.unwrap();
    let (_, bytes) = ledger.store().scan("secrets", "").await.unwrap().remove(0);
    for (user, audience, patch, says) in [
        (
            "bob",
            "crm",
            json!({"slot": {"audience": "crm", "principal": {"user": "bob"}}}),
            "changed or moved",
        ),
        ("ada", "mail", json!({}), "changed or moved"),
        ("ada", "crm", json!({"access": "AAAA"}), "changed or moved"),
        ("ada", "crm", json!({"stored_at": 1}), "damaged"),
        ("ada", "crm", json!({"version": 2}), "later release"),
    ] {
        let mut record: Value = serde_json::from_slice(&bytes).unwrap();
        record.as_object_mut().unwrap().extend(patch.as_object().unwrap().clone());
        let key = Principal::new(user).key() + audience;
        ledger
            .store()
            .put("secrets", &key, Some(record.to_string().as_bytes()), Expect::Any)
            .await
            .unwrap();
        let error = failure(&vault, &of(user), audience).await;
        assert!(
            error.kind() == VaultErrorKind::Damaged && error.to_string().contains(says),
            "{error}"
        );
    }
}

#[tokio::test]
async fn the_key_file_is_made_once_and_never_replaced_while_secrets_need_it() {
    let (folder, ledger) = (tempfile::tempdir().unwrap(), Ledger::in_memory());
    let path = folder.path().join("keys/vault.key");
    let open = |key| Vault::builder(ledger.clone(), key).build().unwrap();
    let process = || open(VaultKey::file(&path));
    assert_eq!(resolved(&process(), &of("ada"), "0").await, "none");
    assert!(!path.exists());

    let set = async |n: u8| process().set(&ada(), &n.to_string(), Token::new("token")).await;
    futures_util::future::try_join_all((0..8).map(set)).await.unwrap();
    let copy = open(VaultKey::from_base64(std::fs::read_to_string(&path).unwrap()));
    for n in 0..8 {
        assert_eq!(resolved(&copy, &of("ada"), &n.to_string()).await, "token");
    }

    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o644)).unwrap();
        assert!(failure(&process(), &of("ada"), "0").await.to_string().contains("chmod 600"));
    }
    std::fs::remove_file(&path).unwrap();
    for (vault, says) in [
        (process(), "cannot be read"),
        (open(key()), "is not the one"),
        (open(VaultKey::from_base64("?")), "32 bytes"),
    ] {
        for error in [
            failure(&vault, &of("ada"), "0").await,
            vault.set(&ada(), "new", Token::new("t")).await.unwrap_err(),
        ] {
            assert!(
                error.kind() == VaultErrorKind::Key && error.to_string().contains(says),
                "{error}"
            );
        }
    }
    assert!(!path.exists());

    for entry in process().list(None).await.unwrap() {
        process().remove(&ada(), entry.audience()).await.unwrap();
    }
    set(0).await.unwrap();
}

#[test]
fn a_bad_table_is_refused_by_its_key() {
    assert!(serde_json::from_value::<CredentialConfig>(json!({"token": "t"})).is_err());
    let oauth = |url: &str, exchange: Option<&str>| json!({"token_url": url, "client_id": "c", "exchange": exchange});
    let url = "https://login.example.test/token";
    for (expected, table) in [
        ("env", json!({"env": "TOKEN"})),
        ("env", json!({"shared": true, "env": "sk-1"})),
        ("env", json!({"shared": true, "env": "TOKEN", "oauth": oauth(url, None)})),
        ("oauth.token_url", json!({"oauth": oauth("http://login.example.test/token", None)})),
        ("oauth.exchange", json!({"oauth": oauth(url, Some("crm"))})),
        ("oauth.exchange", json!({"shared": true, "oauth": oauth(url, Some("sso"))})),
    ] {
        let builder = Vault::builder(Ledger::in_memory(), key())
            .audience("crm", serde_json::from_value(table).unwrap());
        let error = builder.build().unwrap_err();
        assert_eq!((error.audience(), error.key()), ("crm", expected));
    }
}
