//! Finds a call or a run by its id, or by the short form that lists print.

use std::fmt::Display;

use callsign::{CallRecord, RunId};

use super::{Backend, CallFilter, Page, RunFilter};
use crate::error::{Error, Result};

const SHORT_LENGTH: usize = 8;

/// The call that `text` names.
pub(crate) async fn find_call(backend: &impl Backend, text: &str) -> Result<CallRecord> {
    let mut found = match text.parse() {
        Ok(id) => Vec::from_iter(backend.call(id).await?),
        Err(_) => {
            let filter =
                CallFilter { short_id: Some(short("call", text)?), ..CallFilter::default() };
            backend.calls(&filter, Page::FIRST).await?
        }
    };
    only(backend, "call", text, found.iter().map(CallRecord::id).collect())?;
    Ok(found.swap_remove(0))
}

/// The id of the run that `text` names. A whole id is taken at its word.
pub(crate) async fn find_run(backend: &impl Backend, text: &str) -> Result<RunId> {
    if let Ok(id) = text.parse() {
        return Ok(id);
    }
    let filter = RunFilter { short_id: Some(short("run", text)?), ..RunFilter::default() };
    only(
        backend,
        "run",
        text,
        backend.runs(&filter, Page::FIRST).await?.iter().map(|run| run.id()).collect(),
    )
}

fn short(kind: &str, text: &str) -> Result<String> {
    if text.len() == SHORT_LENGTH && text.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return Ok(text.to_ascii_lowercase());
    }
    Err(Error::failed(format!(
        "there is no {kind} {text:?}: give an id that starts with `{kind}_`, or its last {SHORT_LENGTH} characters, \
         as `callsign {kind}s list` shows"
    )))
}

fn only<Id: Display + Copy>(
    backend: &impl Backend,
    kind: &str,
    text: &str,
    ids: Vec<Id>,
) -> Result<Id> {
    match ids[..] {
        [id] => Ok(id),
        [] => Err(Error::failed(format!("there is no {kind} {text} {}", backend.whereabouts()))),
        _ => {
            let ids: Vec<String> = ids.iter().map(Id::to_string).collect();
            Err(Error::usage(format!("{text} could be {}: give the whole id", ids.join(" or "))))
        }
    }
}
