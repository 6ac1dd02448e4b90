//! The `callsign` binary: reads the config, and wires the other crates together.

mod app;
mod backend;
mod commands;
mod config;
mod error;
mod output;
mod parse;
mod remote;
mod system;
mod telemetry;
mod view;
mod wiring;

use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;

use self::app::{App, Globals};
use self::commands::Command;
use self::error::{Exit, Result};

/// How long the exit waits for a blocked thread, such as one that reads standard input.
const LINGER: Duration = Duration::from_millis(100);

/// A runtime for the tool calls of LLM agents: rules, approvals, a ledger and traces.
#[derive(Debug, Parser)]
#[command(name = "callsign", version)]
#[command(after_help = "Exit status: 0 done, 1 failed, 2 bad usage or config, 3 waiting.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| error.report()).into()
}

fn run(Cli { command, globals }: Cli) -> Result<Exit> {
    let needs = command.needs();
    let app = App::new(globals, needs)?;
    let _flush_at_exit = telemetry::install(needs);
    let mut executor = if needs.threads {
        tokio::runtime::Builder::new_multi_thread()
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    let executor = executor.enable_all().build()?;
    let exit = executor.block_on(Box::pin(command.run(&app)));
    drop(app);
    executor.shutdown_timeout(LINGER);
    exit
}
