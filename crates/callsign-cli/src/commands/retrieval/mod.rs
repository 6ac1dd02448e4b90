//! `index` and `eval`, and the config's indexes.

mod eval;
mod index;
mod report;
mod saved;
mod section;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub(crate) use self::section::{IndexSection, check, memory, tools};
use crate::app::{App, Needs};
use crate::error::{Exit, Result};

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Command {
    /// Index documents for search, or bring an index up to date
    Index(index::Args),
    /// Score searches against judgements, from the document ids in their metadata
    #[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
    Eval {
        #[command(subcommand)]
        saved: Option<saved::Command>,
        #[command(flatten)]
        args: Box<eval::Args>,
    },
}

impl Command {
    pub(crate) fn needs(&self) -> Needs {
        match self {
            Self::Index(_) => Needs { nearby_config: false, ..Needs::BRIEF },
            Self::Eval { saved: Some(_), .. } => Needs::BRIEF,
            Self::Eval { saved: None, .. } => Needs::DRIVER,
        }
    }

    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        match self {
            Self::Index(args) => args.run(app).await,
            Self::Eval { saved: Some(command), .. } => command.run(app).await,
            Self::Eval { saved: None, args } => args.run(app).await,
        }
    }
}

/// Draws a bar on standard error, if that is a terminal, until the function is dropped.
fn progress(template: &str) -> Result<impl Fn(u64, u64) + Send + Sync + 'static> {
    let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(template)?);
    let bar = bar.with_finish(ProgressFinish::AndClear);
    Ok(move |done, total| {
        if bar.length() != Some(total) {
            bar.set_length(total);
        }
        bar.set_position(done);
    })
}
