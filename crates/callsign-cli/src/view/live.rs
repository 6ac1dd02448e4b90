//! Shows a run as it happens: text on standard output, and calls on standard error.

use std::collections::HashSet;
use std::io::{self, IsTerminal};

use callsign::ledger::Mask;
use callsign::{CallId, CallRecord, CallState, RunId, RunRecord};
use console::{Style, Term, style, truncate_str};

use super::{arguments, call_style, content, glimpse, took};
use crate::backend::Event;
use crate::error::Result;
use crate::output::{self, Printer, escape, format};

/// A failed write is ignored here, because a closed pipe must not cancel the run.
#[derive(Debug)]
pub(crate) struct Live {
    out: Printer,
    mask: Mask,
    /// Anything but a terminal gets the answer alone.
    streams: bool,
    run: Option<RunId>,
    introduced: HashSet<CallId>,
    /// The agent whose text the cursor stands behind.
    speaker: Option<Vec<String>>,
    /// The last stretch of text that was shown.
    said: String,
    shows_progress: bool,
}

impl Live {
    pub(crate) fn new(out: Printer, mask: Mask) -> Self {
        Self {
            out,
            mask,
            streams: io::stdout().is_terminal(),
            run: None,
            introduced: HashSet::new(),
            speaker: None,
            said: String::new(),
            shows_progress: false,
        }
    }

    /// The run's id, once it is recorded.
    pub(crate) fn run(&self) -> Option<RunId> {
        self.run
    }

    pub(crate) fn show(&mut self, event: Event) {
        match event {
            Event::Started(run) => self.run = Some(run),
            _ if self.out.is_json() => {}
            Event::Text { agent_path, delta } => self.text(agent_path, &delta),
            Event::TurnEnded => self.end_line(),
            Event::Call(call) => self.call(&self.mask.apply(*call)),
            Event::Progress(call, progress) => self.progress(call, &progress),
        }
    }

    /// Puts the cursor at the start of an empty line.
    pub(crate) fn end_line(&mut self) {
        if std::mem::take(&mut self.shows_progress) {
            _ = Term::stderr().clear_line();
        }
        if self.speaker.take().is_some() && !self.said.ends_with('\n') {
            _ = self.out.line("");
        }
    }

    /// Writes the run's answer, unless that was the last thing to be streamed.
    pub(crate) fn answer(&mut self, run: &RunRecord) -> Result<()> {
        self.end_line();
        match run.text().filter(|answer| answer.trim() != self.said.trim()) {
            Some(answer) => self.out.line(escape::block(answer.trim_end())),
            None => Ok(()),
        }
    }

    fn text(&mut self, agent_path: Vec<String>, delta: &str) {
        if !self.streams || delta.is_empty() {
            return;
        }
        if self.speaker.as_ref() != Some(&agent_path) {
            self.end_line();
            self.said.clear();
            if let [_, .., name] = &agent_path[..] {
                _ = self.out.write(
                    format!("{} ", style(format!("{}:", escape::line(name))).bold()).as_bytes(),
                );
            }
            self.speaker = Some(agent_path);
        }
        self.said += delta;
        _ = self.out.write(escape::block(delta).as_bytes());
    }

    fn call(&mut self, call: &CallRecord) {
        let (state, dim) = (call.state(), Style::new().for_stderr().dim());
        let depth = call.agent_path().len().saturating_sub(1);
        let head = format!("{} {}", dim.apply_to(call.id().short()), escape::line(call.tool()));
        // The arguments are settled only once the call has left the model's hands.
        if state != CallState::Requested && self.introduced.insert(call.id()) {
            let arguments = dim.apply_to(escape::line(&glimpse(arguments(call))).into_owned());
            self.note(depth, &format!("{} {head} {arguments}", style("→").for_stderr().cyan()));
        }
        if state.is_outcome() {
            let (paint, is_good) = (call_style(state).for_stderr(), state == CallState::Completed);
            let verdict =
                if is_good { String::new() } else { format!(" {}", paint.apply_to(state)) };
            let took =
                took(call).map(|took| format!("{} ", format::duration(took))).unwrap_or_default();
            let output = glimpse(&call.output().map(content).unwrap_or_default());
            let rest = dim.apply_to(format!("{took}{}", escape::line(&output)));
            self.note(
                depth,
                &format!(
                    "{} {head}{verdict} {rest}",
                    paint.apply_to(if is_good { "✓" } else { "✗" })
                ),
            );
        }
    }

    fn note(&mut self, depth: usize, line: &str) {
        self.end_line();
        output::note(fit(&format!("{}{line}", "  ".repeat(depth))));
    }

    fn progress(&mut self, call: CallId, progress: &str) {
        if io::stderr().is_terminal() && self.speaker.is_none() {
            self.end_line();
            let line = style(format!("… {} {}", call.short(), escape::line(&glimpse(progress))))
                .for_stderr()
                .dim();
            self.shows_progress = Term::stderr().write_str(&fit(&line.to_string())).is_ok();
        }
    }
}

fn fit(line: &str) -> String {
    let width = Term::stderr().size_checked().map_or(usize::MAX, |(_, columns)| columns.into());
    truncate_str(line, width, "…").into_owned()
}
