//! `secrets`, and the vault that `[credentials]` and `[vault]` describe.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use callsign::{CallRecord, Ledger, Principal, RuntimeBuilder, Timestamp};
pub(crate) use callsign_vault::CredentialConfig as CredentialSection;
use callsign_vault::{Token, Vault, VaultErrorKind, VaultKey};
use clap::builder::NonEmptyStringValueParser;
use serde_json::json;

use crate::app::{App, Needs};
use crate::config::Config;
use crate::error::{Error, Exit, Result};
use crate::output::{self, Table, escape, format};
use crate::wiring::Wiring;
use crate::{parse, system};

const KEY_VARIABLE: &str = "CALLSIGN_VAULT_KEY";
const MAX_SECRET_BYTES: usize = 64 << 10;

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Keep the credentials that tools use, encrypted
    #[command(subcommand)]
    Secrets(Action),
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Action {
    /// Store a secret from standard input, and make ready the calls that wait for it
    Set(Set),
    /// List what is stored, without the secrets
    List(Owner),
    /// Remove a secret
    Remove {
        /// The credential's name
        audience: String,
        #[command(flatten)]
        owner: Owner,
        /// Remove the shared one, even if the config no longer declares it
        #[arg(long, conflicts_with_all = ["user", "tenant"])]
        shared: bool,
    },
}

#[derive(Debug, clap::Args)]
pub(crate) struct Set {
    /// The credential's name
    audience: String,
    #[command(flatten)]
    owner: Owner,
    /// Read the secret from this environment variable
    #[arg(long, value_name = "VARIABLE")]
    from_env: Option<String>,
    /// The secret is an OAuth refresh token
    #[arg(long, conflicts_with = "expires_in")]
    refresh_token: bool,
    /// Stop using the secret after this long, such as 12h or 30d
    #[arg(long, value_name = "TIME", value_parser = parse::duration)]
    expires_in: Option<Duration>,
}

#[derive(Debug, clap::Args)]
pub(crate) struct Owner {
    /// Whose secret [default: this account's name; for a list, everyone's]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    user: Option<String>,
    /// The user's tenant
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    tenant: Option<String>,
}

impl Owner {
    fn is_named(&self) -> bool {
        self.user.is_some() || self.tenant.is_some()
    }

    fn principal(&self) -> Principal {
        let user = Principal::new(self.user.clone().unwrap_or_else(system::os_user));
        self.tenant.iter().fold(user, Principal::with_tenant)
    }

    /// Whose secret is meant, or `None` for the shared one.
    fn of(&self, audience: &str, vault: &Vault) -> Option<Principal> {
        (self.is_named() || !vault.is_shared(audience)).then(|| self.principal())
    }
}

impl Command {
    pub(crate) fn needs(&self) -> Needs {
        Needs::BRIEF
    }

    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let Self::Secrets(action) = self;
        let vault = vault(&app.config, app.ledger().await?)?;
        match action {
            Action::Set(set) => set.run(app, &vault).await?,
            Action::List(owner) => list(app, &vault, &owner).await?,
            Action::Remove { audience, owner, shared } => {
                remove(app, &vault, &audience, owner.of(&audience, &vault).filter(|_| !shared))
                    .await?;
            }
        }
        Ok(Exit::Done)
    }
}

impl Set {
    async fn run(self, app: &App, vault: &Vault) -> Result<()> {
        key(&app.config)?;
        let secret = self.read(app)?;
        if secret.contains('\n') {
            output::warning("the secret has several lines, so it cannot be sent as a token");
        }
        let token = match self.expires_in {
            _ if self.refresh_token => Token::from_refresh_token(secret),
            Some(lifetime) => Token::new(secret).with_expiry(Timestamp::now() + lifetime),
            None => Token::new(secret),
        };
        let (audience, principal) = (&self.audience, self.owner.of(&self.audience, vault));
        let stored = match &principal {
            Some(principal) => vault.set(principal, audience, token).await,
            None => vault.set_shared(audience, token).await,
        };
        let ready = stored.map_err(|error| match error.kind() {
            VaultErrorKind::Invalid => Error::usage(error),
            _ => error.into(),
        })?;
        let ids = Vec::from_iter(ready.iter().map(CallRecord::id));
        app.out.either(
            &json!({"audience": audience, "principal": principal, "ready": ids}),
            format_args!("Stored the {}.", describe(audience, principal.as_ref())),
        )?;
        if !app.out.is_json() {
            for run in BTreeSet::from_iter(ready.iter().map(CallRecord::run_id)) {
                output::note(format_args!("A run waited for it: callsign resume {run}"));
            }
        }
        Ok(())
    }

    /// The secret is never an argument, which other users and the shell's history would see.
    fn read(&self, app: &App) -> Result<String> {
        let text = match &self.from_env {
            // The name is not repeated, in case it is the secret itself.
            Some(name) => system::variable(name)
                .ok_or_else(|| Error::usage("--from-env names no variable that is set"))?,
            None if app.out.is_interactive() => {
                let terminal = console::Term::stderr();
                terminal.write_str("Secret (not shown): ")?;
                terminal.read_secure_line()?
            }
            None if std::io::IsTerminal::is_terminal(&std::io::stdin()) => {
                return Err(Error::usage("pipe the secret to standard input, or use --from-env"));
            }
            None => std::io::read_to_string(std::io::stdin().take(MAX_SECRET_BYTES as u64 + 1))
                .map_err(|error| Error::usage(format!("the secret cannot be read: {error}")))?,
        };
        if text.len() > MAX_SECRET_BYTES {
            return Err(Error::usage(format!("the secret is over {MAX_SECRET_BYTES} bytes")));
        }
        Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).to_owned())
    }
}

async fn list(app: &App, vault: &Vault, owner: &Owner) -> Result<()> {
    let mut entries = vault.list(None).await?;
    let fits = |wanted: &Option<String>, found: Option<&str>| {
        wanted.is_none() || wanted.as_deref() == found
    };
    entries.retain(|entry| {
        fits(&owner.user, entry.principal().and_then(Principal::user))
            && fits(&owner.tenant, entry.principal().and_then(Principal::tenant))
    });
    if app.out.is_json() {
        return entries.iter().try_for_each(|entry| app.out.json(entry));
    }
    if entries.is_empty() {
        output::note("No secrets are stored.");
        return Ok(());
    }
    let mut table = Table::new(&["AUDIENCE", "FOR", "STORED", "EXPIRES"]);
    for entry in &entries {
        let expires = match entry.expires_at() {
            _ if entry.is_refreshable() => "is refreshed".to_owned(),
            Some(time) if time <= Timestamp::now() => "expired".to_owned(),
            time => time.map(format::time).unwrap_or_default(),
        };
        table.row([
            entry.audience().to_owned(),
            holder(entry.principal()),
            format::time(entry.stored_at()),
            expires,
        ]);
    }
    table.print(app.out)
}

async fn remove(
    app: &App,
    vault: &Vault,
    audience: &str,
    principal: Option<Principal>,
) -> Result<()> {
    let removed = match &principal {
        Some(principal) => vault.remove(principal, audience).await?,
        None => vault.remove_shared(audience).await?,
    };
    let what = describe(audience, principal.as_ref());
    if !removed {
        return Err(Error::failed(format!("there is no {what}")));
    }
    app.out.either(
        &json!({"audience": audience, "principal": principal}),
        format_args!("Removed the {what}."),
    )
}

fn holder(principal: Option<&Principal>) -> String {
    let Some(principal) = principal else { return "everyone".to_owned() };
    let user = principal.user().unwrap_or("runs without a user");
    principal.tenant().map_or_else(|| user.to_owned(), |tenant| format!("{user} in {tenant}"))
}

fn describe(audience: &str, principal: Option<&Principal>) -> String {
    format!("secret {audience:?} for {}", escape::line(&holder(principal)))
}

/// `[vault]`.
#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct VaultSection {
    key_file: Option<PathBuf>,
}

fn key(config: &Config) -> Result<VaultKey> {
    Ok(match (system::variable(KEY_VARIABLE), &config.vault.key_file) {
        (Some(text), _) => VaultKey::from_base64(text),
        (None, Some(path)) => VaultKey::file(config.path(path)),
        (None, None) => VaultKey::file(system::data_directory()?.join("vault.key")),
    })
}

/// The config's vault. Nothing is read until a stored secret is needed, so all else works for a
/// user who has no place for a key.
pub(crate) fn vault(config: &Config, ledger: &Ledger) -> Result<Vault> {
    let key = key(config).unwrap_or_else(|_| VaultKey::from_base64(""));
    let builder = Vault::builder(ledger.clone(), key);
    let builder = config
        .credentials
        .iter()
        .fold(builder, |builder, (name, section)| builder.audience(name, section.clone()));
    builder.build().map_err(|error| {
        let key = ["credentials", error.audience()].into_iter().chain(error.key().split('.'));
        config.fault(&Vec::from_iter(key), &error)
    })
}

/// Tells a runtime where credentials come from.
pub(crate) fn credentials(wiring: &Wiring<'_>, builder: RuntimeBuilder) -> Result<RuntimeBuilder> {
    let builder = builder.credentials(vault(wiring.config, &wiring.ledger)?);
    Ok(system::variable(KEY_VARIABLE).into_iter().fold(builder, RuntimeBuilder::protect))
}
