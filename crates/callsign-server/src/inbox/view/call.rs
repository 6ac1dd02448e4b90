//! The parts of a call that several pages show.

use callsign::{
    Answered, CallId, CallRecord, CallState, Decision, Json, Metadata, WaitKind, Waiting,
};
use maud::{Markup, html};

use super::format::{self, Link};
use super::value::{self, Values};
use super::{Icon, Tone, text};

pub(crate) fn link(call: CallId) -> Link {
    Link::to(format!("/inbox/calls/{call}"))
}

/// Draws the call's values, each within `limit` bytes.
pub(crate) fn values(call: &CallRecord, limit: usize) -> Values {
    Values::new(limit, format!("{}/record", link(call.id())))
}

/// The colour, icon and words for where a call is.
pub(crate) fn status(call: &CallRecord) -> (Tone, Icon, &'static str) {
    let state = call.state();
    match (call.waiting().map(Waiting::kind), state) {
        (Some(WaitKind::Approval), _) => (Tone::Warn, Icon::SHIELD, "needs approval"),
        (Some(WaitKind::Credential), _) => (Tone::Busy, Icon::KEY, "needs sign-in"),
        (Some(_), _) => (Tone::Busy, Icon::CLOCK, "needs a result"),
        (_, CallState::Completed) => (Tone::Good, Icon::CHECK, state.as_str()),
        (_, CallState::Failed) => (Tone::Bad, Icon::CROSS, state.as_str()),
        (_, CallState::Unknown) => (Tone::Bad, Icon::ALERT, "outcome unknown"),
        _ if state.is_outcome() => (Tone::Quiet, Icon::CROSS, state.as_str()),
        _ => (Tone::Busy, Icon::TOOL, state.as_str()),
    }
}

pub(crate) fn badge(call: &CallRecord) -> Markup {
    let (tone, _, label) = status(call);
    super::badge(tone, label)
}

pub(crate) fn summary(call: &CallRecord) -> Markup {
    value::summary(call.arguments().map_or(call.raw_arguments(), Json::as_str))
}

pub(crate) fn agent_path(path: &[String]) -> Markup {
    html! {
        @for (place, agent) in path.iter().enumerate() {
            @if place > 0 { span.soft { " › " } }
            (text::line(agent))
        }
    }
}

/// How long the tool ran.
pub(crate) fn took(call: &CallRecord) -> Option<std::time::Duration> {
    let ran = matches!(call.state(), CallState::Completed | CallState::Failed);
    Some(call.ended_at().filter(|_| ran)?.since(call.started_at()?))
}

pub(crate) fn arguments(call: &CallRecord, values: &Values) -> Markup {
    match call.arguments() {
        Some(arguments) if arguments.as_str() == "{}" => html! { p.soft { "No arguments" } },
        Some(arguments) => values.json(arguments),
        None => values.text(call.raw_arguments()),
    }
}

/// Who said what, and when, oldest first.
pub(crate) fn answers(call: &CallRecord, values: &Values) -> Markup {
    let answer = |answered: &Answered| {
        let (tone, verb) = match answered.decision() {
            Decision::Approved if answered.arguments().is_some() => {
                (Tone::Good, "Edited and approved")
            }
            Decision::Approved if answered.wait().is_none() => {
                (Tone::Good, "Approved under a grant")
            }
            Decision::Approved => (Tone::Good, "Approved"),
            Decision::Denied => (Tone::Bad, "Denied"),
            Decision::Connected => (Tone::Good, "Account connected"),
            Decision::Unknown => (Tone::Bad, "The job was lost"),
            _ if answered.wait().is_none() => (Tone::Quiet, "Settled"),
            _ => (Tone::Quiet, "Result supplied"),
        };
        let asked = answered.wait().and_then(Waiting::metadata);
        let said = html! {
            strong { (verb) }
            @if let Some(by) = answered.by() { " by " (text::line(by)) }
            span.soft { " · " (format::time(answered.at())) }
            @if let Some(reason) = answered.reason() { p { (text::paragraph(reason)) } }
            @if asked.is_some() || !answered.metadata().is_empty() {
                details {
                    summary { "Metadata" }
                    .stack.tight {
                        @if let Some(asked) = asked { (super::section("Of the question", metadata(asked, values))) }
                        @if !answered.metadata().is_empty() {
                            (super::section("Of the answer", metadata(answered.metadata(), values)))
                        }
                    }
                }
            }
        };
        super::notice(tone, said)
    };
    html! { @for answered in call.answers() { (answer(answered)) } }
}

pub(crate) fn metadata(metadata: &Metadata, values: &Values) -> Markup {
    values.json(&metadata.clone().into())
}

/// The output: what was for the model, beside what was for the application alone.
pub(crate) fn sides(call: &CallRecord, values: &Values) -> Markup {
    let Some(output) = call.output() else { return html! {} };
    html! {
        .sides {
            section.stack.tight {
                h3 { (Icon::EYE) "The model saw" }
                (values.content(call.preview().unwrap_or(output.content())))
            }
            section.stack.tight.private {
                h3 { (Icon::LOCK) "Only the application saw" }
                @if !output.metadata().is_empty() { (metadata(output.metadata(), values)) }
                @else if call.error().is_none() { .card.value { span.soft { "No metadata" } } }
                @if let Some(error) = call.error() {
                    @let detail = error.detail().map(|detail| format!(": {detail}"));
                    (values.text(&format!("{}{}", error.kind(), detail.unwrap_or_default())))
                }
                @if call.preview().is_some() { h3 { "The whole output" } (values.content(output.content())) }
            }
        }
    }
}
