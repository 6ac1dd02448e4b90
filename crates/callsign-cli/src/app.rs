//! What every command is given.

use std::path::{Path, PathBuf};

use callsign::Ledger;
use callsign::ledger::LedgerErrorKind;
use tokio::sync::OnceCell;

use crate::config::{self, Config};
use crate::error::{Error, Result};
use crate::output::Printer;
use crate::system;

/// The options of every subcommand.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Common options")]
pub(crate) struct Globals {
    /// The config file [default: ./callsign.toml, if there is one]
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "CALLSIGN_CONFIG",
        hide_env_values = true
    )]
    config: Option<PathBuf>,
    /// The ledger, in place of the config's: sqlite://PATH or postgres://…
    #[arg(long, global = true, value_name = "URL", env = "CALLSIGN_STORE", hide_env_values = true)]
    store: Option<String>,
    /// Work on the runs and calls of a `callsign serve`, in place of a ledger
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "CALLSIGN_SERVER",
        hide_env_values = true
    )]
    server: Option<String>,
    /// Print one JSON object per line, and never prompt
    #[arg(long, global = true)]
    json: bool,
}

/// What is set up before a command runs. What it does not need costs it no time.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Needs {
    /// Whether `./callsign.toml` is read when no config is named.
    pub(crate) nearby_config: bool,
    /// Whether the `OTEL_*` variables are followed.
    pub(crate) exporters: bool,
    /// Whether tasks run on all cores.
    pub(crate) threads: bool,
}

impl Needs {
    /// For a command that reads or answers.
    pub(crate) const BRIEF: Self = Self { nearby_config: true, exporters: false, threads: false };
    /// For one that runs calls.
    pub(crate) const DRIVER: Self = Self { exporters: true, ..Self::BRIEF };
    /// For one that runs many users' calls.
    pub(crate) const SERVICE: Self = Self { threads: true, ..Self::DRIVER };
}

/// The config, the output and the ledger.
#[derive(Debug)]
pub(crate) struct App {
    /// Empty if there is no file.
    pub(crate) config: Config,
    pub(crate) out: Printer,
    /// The address given with `--server`.
    pub(crate) server: Option<String>,
    store: Option<String>,
    ledger: OnceCell<Ledger>,
    /// The options that a suggested command must repeat.
    options: Vec<String>,
}

impl App {
    pub(crate) fn new(globals: Globals, needs: Needs) -> Result<Self> {
        let Globals { config, store, server, json } = globals;
        // A URL that can hold a password is not repeated.
        let repeated = [
            ("--config", config.as_ref().map(|path| path.display().to_string())),
            ("--store", store.clone().filter(|url| url.starts_with("sqlite://"))),
            ("--server", server.clone().filter(|url| !url.contains('@'))),
        ];
        let options = repeated
            .into_iter()
            .filter_map(|(flag, value)| Some([flag.to_owned(), value?]))
            .flatten()
            .collect();
        let nearby = Path::new(config::FILE_NAME);
        let config = match config {
            Some(path) => Config::load(&path)?,
            None if needs.nearby_config && nearby.symlink_metadata().is_ok() => {
                Config::load(nearby)?
            }
            None => Config::default(),
        };
        Ok(Self {
            config,
            out: Printer::new(json),
            server,
            store,
            ledger: OnceCell::new(),
            options,
        })
    }

    /// A command for the user to type, which works on the same config and ledger as this one.
    pub(crate) fn command_line(&self, args: &[&str]) -> String {
        let words = ["callsign"]
            .into_iter()
            .chain(args.iter().copied())
            .chain(self.options.iter().map(String::as_str));
        words.map(quoted).collect::<Vec<_>>().join(" ")
    }

    /// What to add to a command, a space first, for it to find this one's ledger from any folder.
    pub(crate) fn options_from_anywhere(&self) -> String {
        let absolute = |path: &Path| Some(std::path::absolute(path).ok()?.display().to_string());
        let option = match &self.store {
            Some(url) => (url.strip_prefix("sqlite://").map(Path::new).and_then(absolute))
                .map(|path| ("--store", format!("sqlite://{path}"))),
            None => self.config.file().and_then(absolute).map(|path| ("--config", path)),
        };
        option.map(|(flag, value)| format!(" {flag} {}", quoted(&value))).unwrap_or_default()
    }

    /// The ledger's URL: from `--store`, the config, or else in the user's data directory. It may
    /// hold a password.
    pub(crate) fn store_url(&self) -> Result<String> {
        if let Some(url) = &self.store {
            return Ok(url.clone());
        }
        match self.config.store_url()? {
            Some(url) => Ok(url),
            None => config::sqlite_url(&system::data_directory()?.join("ledger.db")),
        }
    }

    /// The ledger. The first call opens it, and expires the waits whose time has passed.
    pub(crate) async fn ledger(&self) -> Result<&Ledger> {
        self.ledger.get_or_try_init(|| self.open_ledger()).await
    }

    async fn open_ledger(&self) -> Result<Ledger> {
        if self.server.is_some() {
            return Err(Error::usage(
                "this command works on a ledger, not through a server: leave out --server and CALLSIGN_SERVER",
            ));
        }
        let ledger =
            callsign_store::open(&self.store_url()?).await.map_err(|error| match error.kind() {
                LedgerErrorKind::Invalid if self.store.is_some() => {
                    Error::usage(format!("--store: {error}"))
                }
                LedgerErrorKind::Invalid => self.config.fault(&["store", "url"], error),
                _ => error.into(),
            })?;
        // A ledger that cannot be written can still be read.
        if let Err(error) = ledger.expire().await {
            tracing::warn!("overdue waits were not expired: {error}");
        }
        Ok(ledger)
    }
}

/// A word as a shell must be given it.
fn quoted(word: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_./:=".contains(letter);
    if word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
