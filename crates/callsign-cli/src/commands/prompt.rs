//! Asks the person at the terminal for a verdict.

use std::io::{self, Write};
use std::time::Duration;

use callsign::{Answer, CallRecord, WaitKind};
use console::style;

use crate::backend::Backend;
use crate::error::Result;
use crate::output::{self, escape, format};
use crate::{parse, view};

const CHOICES: &str = "[y]es, [n]o, [e]dit, [a]lways, [s]kip, [q]uit";
const DEFAULT_GRANT: &str = "1h";

/// What came of asking.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stepped {
    /// It no longer waits, whoever answered.
    Answered,
    Skipped,
    /// The person wants no more questions.
    Quit,
}

enum Choice {
    Answer(Answer),
    Always(Duration),
    Leave(Stepped),
    /// What was typed made no sense, for this reason.
    Again(String),
}

/// Shows a call that waits for approval, and records the verdict on that very wait.
pub(super) async fn ask(backend: &impl Backend, call: &CallRecord) -> Result<Stepped> {
    let Some(wait) = call.waiting().filter(|wait| wait.kind() == WaitKind::Approval) else {
        return Ok(Stepped::Skipped);
    };
    output::note(format!("\n{}", view::question(call, true)));
    loop {
        let (answer, lasting) = match choose(call).await.unwrap_or(Choice::Leave(Stepped::Quit)) {
            Choice::Answer(answer) => (answer, None),
            Choice::Always(lasting) => (Answer::approve(), Some(lasting)),
            Choice::Leave(stepped) => return Ok(stepped),
            Choice::Again(reason) => {
                output::note(format!("  {}", escape::line(&reason)));
                continue;
            }
        };
        match backend.answer(call.id(), Some(wait.id()), answer).await {
            Ok(answered) => {
                if let Some(lasting) = lasting {
                    let grant = backend.grant(&answered, lasting).await?;
                    output::note(format!("  Granted until {}.", format::time(grant.expires_at())));
                }
                return Ok(Stepped::Answered);
            }
            Err(refusal) => output::error(refusal),
        }
        let now = backend.call(call.id()).await?;
        if now.as_ref().and_then(CallRecord::waiting).is_none_or(|now| now.id() != wait.id()) {
            return Ok(Stepped::Answered);
        }
    }
}

/// `None` at the end of input.
async fn choose(call: &CallRecord) -> Option<Choice> {
    // It names the tool again, since long arguments may have pushed that off the screen.
    let question = style(format!("Approve {}?", escape::line(call.tool()))).for_stderr().bold();
    let question = format!("{question} {CHOICES}");
    Some(match read(&question).await?.to_lowercase().as_str() {
        "y" | "yes" => Choice::Answer(Answer::approve()),
        "n" | "no" => match read("  Reason for the model (optional)").await? {
            reason if reason.is_empty() => Choice::Answer(Answer::deny()),
            reason => Choice::Answer(Answer::deny().with_reason(reason)),
        },
        "e" | "edit" => {
            output::note(format!("  Now: {}", escape::line(view::arguments(call))));
            match read("  New arguments, as JSON on one line").await?.parse::<callsign::Json>() {
                Ok(arguments) => Choice::Answer(Answer::approve_edited(arguments)),
                Err(error) => Choice::Again(format!("That is not JSON: {error}.")),
            }
        }
        "a" | "always" => {
            let lasting =
                read(&format!("  This tool for this user, for how long? [{DEFAULT_GRANT}]"))
                    .await?;
            parse::duration(if lasting.is_empty() { DEFAULT_GRANT } else { &lasting })
                .map_or_else(Choice::Again, Choice::Always)
        }
        "s" | "skip" => Choice::Leave(Stepped::Skipped),
        "q" | "quit" => Choice::Leave(Stepped::Quit),
        _ => Choice::Again("Type one of the letters, then Enter.".to_owned()),
    })
}

/// A typed line, or `None` at the end of input.
async fn read(question: &str) -> Option<String> {
    _ = write!(io::stderr(), "{question} › ");
    let line =
        tokio::task::spawn_blocking(|| io::stdin().lines().next()?.ok()).await.ok().flatten();
    if line.is_none() {
        output::note("");
    }
    Some(line?.trim().to_owned())
}
