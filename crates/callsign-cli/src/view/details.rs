//! One call in full. Nothing is cut, because an approver must see all that will run.

use callsign::{Answered, CallRecord, Json, Metadata, Principal};
use console::Style;

use super::{call_style, content, need, took};
use crate::output::{escape, format};

const LABEL_WIDTH: usize = 11;

/// Labelled lines.
struct Sheet {
    lines: Vec<String>,
    /// Styled for the stream that it is written to.
    plain: Style,
}

impl Sheet {
    fn line(&mut self, label: &str, text: impl AsRef<str>) {
        let label = self.plain.clone().dim().apply_to(format!("{label:LABEL_WIDTH$}"));
        self.lines.push(format!("  {label} {}", escape::line(text.as_ref())));
    }

    /// Text of several lines. The bar keeps any of them from passing for one of ours.
    fn quote(&mut self, mut label: &str, text: &str) {
        for line in text.split('\n') {
            self.line(std::mem::take(&mut label), format!("│ {line}"));
        }
    }

    fn fields(&mut self, mut label: &str, fields: &Metadata) {
        for (key, value) in fields.iter() {
            let is_plain =
                key.chars().all(|letter| letter.is_alphanumeric() || "_-./".contains(letter));
            let key = if is_plain { key.to_owned() } else { Json::from(key).to_string() };
            match value.read::<String>().ok().filter(|text| text.contains('\n')) {
                Some(text) => {
                    self.line(std::mem::take(&mut label), format!("{key}:"));
                    self.quote("", &text);
                }
                None => self.line(std::mem::take(&mut label), format!("{key}: {value}")),
            }
        }
    }

    /// Who asks for what, and why it waits.
    fn request(&mut self, call: &CallRecord) {
        if *call.principal() != Principal::default() {
            let tenant =
                call.principal().tenant().map(|tenant| format!(" of {tenant}")).unwrap_or_default();
            self.line("user", format!("{}{tenant}", call.principal().user().unwrap_or("nobody")));
        }
        match call.agent_path() {
            [] => self.line("through", call.owner()),
            path => self.line("agent", path.join(" › ")),
        }
        match call.arguments().and_then(|arguments| arguments.read::<Metadata>().ok()) {
            Some(fields) if !fields.is_empty() => self.fields("arguments", &fields),
            _ => self.line("arguments", super::arguments(call)),
        }
        let Some(wait) = call.waiting() else { return };
        wait.metadata().into_iter().for_each(|metadata| self.fields("why", metadata));
        if !wait.approvers().users().is_empty() {
            self.line("approvers", wait.approvers().users().join(", "));
        }
        wait.expires_at().into_iter().for_each(|at| self.line("expires", format::time(at)));
    }

    fn answer(&mut self, answer: &Answered) {
        let by = answer.by().map(|by| format!(" by {by}")).unwrap_or_default();
        let edited = if answer.arguments().is_some() { ", with edited arguments" } else { "" };
        let reason = answer.reason().map(|reason| format!(": {reason}")).unwrap_or_default();
        answer
            .wait()
            .and_then(|wait| wait.metadata())
            .into_iter()
            .for_each(|why| self.fields("waited", why));
        self.line(
            "answer",
            format!("{}{by} at {}{edited}{reason}", answer.decision(), format::time(answer.at())),
        );
        self.fields("", answer.metadata());
    }
}

/// A waiting call, for whoever is to answer it. It is styled for standard error if `on_stderr`.
pub(crate) fn question(call: &CallRecord, on_stderr: bool) -> String {
    let plain = if on_stderr { Style::new().for_stderr() } else { Style::new() };
    let need = escape::line(&need(call).unwrap_or_default()).into_owned();
    let title = format!(
        "{} {} {}",
        plain.clone().yellow().apply_to(call.id().short()),
        plain.clone().bold().apply_to(escape::line(call.tool())),
        plain.clone().yellow().apply_to(format!("waits for {need}")),
    );
    let mut sheet = Sheet { lines: vec![title], plain };
    sheet.request(call);
    sheet.lines.join("\n")
}

/// All that is recorded of a call.
pub(crate) fn details(call: &CallRecord) -> String {
    let tool = Style::new().bold().apply_to(escape::line(call.tool()));
    let title = format!("{tool} {}", call_style(call.state()).apply_to(call.state()));
    let mut sheet = Sheet { lines: vec![title], plain: Style::new() };
    sheet.line("id", call.id().to_string());
    sheet.line("provider id", Json::from(call.provider_call_id()).as_str());
    sheet.line("run", call.run_id().to_string());
    call.parent_call_id().into_iter().for_each(|parent| sheet.line("parent", parent.to_string()));
    sheet.line("trace", call.trace_id().to_string());
    sheet.line("requested", format::time(call.requested_at()));
    if let Some((wait, need)) = call.waiting().zip(need(call)) {
        sheet.line("waits for", format!("{need} ({})", wait.id()));
    }
    sheet.request(call);
    if call.arguments().is_some()
        && call.raw_arguments().parse::<Json>().ok().as_ref() != call.arguments()
    {
        sheet.quote("model wrote", call.raw_arguments());
    }
    call.answers().for_each(|answer| sheet.answer(answer));
    if let Some(took) = took(call) {
        let attempts =
            (call.attempts() > 1).then(|| format!(", started {} times", call.attempts()));
        sheet.line("took", format::duration(took) + &attempts.unwrap_or_default());
    }
    if let Some(error) = call.error() {
        let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
        sheet.line("error", format!("{}{detail}", error.kind()));
    }
    if let Some(output) = call.output() {
        sheet.quote("output", content(output).trim_end_matches('\n'));
        sheet.fields("metadata", output.metadata());
    }
    sheet.lines.join("\n")
}
