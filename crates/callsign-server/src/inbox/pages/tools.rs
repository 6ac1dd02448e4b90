//! Counts, failures and latency by tool.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use axum::extract::Query;
use callsign::ledger::CallQuery;
use callsign::{CallRecord, CallState, Timestamp};
use maud::{Markup, html};
use serde::Deserialize;

use super::Shown;
use crate::access::Access;
use crate::error::ApiError;
use crate::inbox::page::{Page, Section};
use crate::inbox::session::Visitor;
use crate::inbox::view::chart::{self, Column, Stretch};
use crate::inbox::view::format::{self, Link};
use crate::inbox::view::{self, Icon, Tone, figure, text};

/// The most calls that are read, so that the page costs the same on any ledger.
const MAX_CALLS: u64 = 20_000;
const BATCH: usize = 250;
const MAX_TOOLS: usize = 100;

/// A stretch of time that ends now, cut into columns.
struct Period {
    value: &'static str,
    name: &'static str,
    columns: usize,
    column_minutes: u64,
}

const PERIODS: [Period; 4] = [
    Period { value: "1h", name: "Hour", columns: 30, column_minutes: 2 },
    Period { value: "", name: "Day", columns: 24, column_minutes: 60 },
    Period { value: "7d", name: "Week", columns: 28, column_minutes: 360 },
    Period { value: "30d", name: "Month", columns: 30, column_minutes: 1440 },
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Choice {
    period: String,
}

#[derive(Default, Clone)]
struct Tally {
    calls: u64,
    completed: u64,
    /// Those whose outcome is unknown too.
    failed: u64,
    times: Vec<Duration>,
}

impl Tally {
    fn add(&mut self, call: &CallRecord) {
        self.calls += 1;
        self.completed += u64::from(call.state() == CallState::Completed);
        self.failed += u64::from(matches!(call.state(), CallState::Failed | CallState::Unknown));
        self.times.extend(view::call::took(call));
    }

    /// By nearest rank.
    fn percentile(&self, percent: usize) -> Option<Duration> {
        let rank = (self.times.len() * percent).div_ceil(100).checked_sub(1)?;
        Some(*self.times.clone().select_nth_unstable(rank).1)
    }

    fn latency(&self, percent: usize) -> String {
        self.percentile(percent).map_or_else(|| "–".to_owned(), format::duration)
    }
}

struct Report {
    start: Timestamp,
    step: Duration,
    all: Tally,
    by_column: Vec<Tally>,
    by_tool: BTreeMap<String, Tally>,
    /// How far back the calls were read, if not to the start.
    cut_at: Option<Timestamp>,
}

impl Report {
    async fn read(access: &Access, period: &Period) -> Result<Self, ApiError> {
        let (step, micros) =
            (Duration::from_secs(period.column_minutes * 60), period.column_minutes * 60_000_000);
        let last = Timestamp::now().as_micros() / micros;
        let start =
            Timestamp::from_micros((last + 1).saturating_sub(period.columns as u64) * micros);
        let (all, by_tool, by_column) =
            (Tally::default(), BTreeMap::new(), vec![Tally::default(); period.columns]);
        let mut report = Self { start, step, all, by_column, by_tool, cut_at: None };
        let mut query = CallQuery::new().since(start).newest_first().limit(BATCH);
        loop {
            let calls = access.calls(query.clone()).await?;
            for call in &calls {
                let place = (call.requested_at().as_micros().saturating_sub(start.as_micros())
                    / micros) as usize;
                report.all.add(call);
                report.by_column[place.min(period.columns - 1)].add(call);
                report.by_tool.entry(call.tool().to_owned()).or_default().add(call);
            }
            match calls.get(BATCH - 1) {
                Some(oldest) if report.all.calls < MAX_CALLS => query = query.after(oldest.id()),
                oldest => {
                    return Ok(Self { cut_at: oldest.map(CallRecord::requested_at), ..report });
                }
            }
        }
    }

    fn columns(&self) -> Vec<Column> {
        let column = |(place, tally): (u32, &Tally)| {
            let from = self.start + self.step * place;
            let when = format::minute(from);
            let tick =
                if self.step > Duration::from_secs(3600) { &when[5..10] } else { &when[11..16] };
            Column {
                tick: (place % 4 == 1).then(|| tick.to_owned()),
                title: format!(
                    "{when}: {}, {} failed",
                    format::counted(tally.calls, "call"),
                    tally.failed
                ),
                link: Section::HISTORY
                    .link()
                    .with("since", from)
                    .with("until", from + self.step)
                    .to_string(),
                parts: vec![
                    (Tone::Busy, tally.completed),
                    (Tone::Bad, tally.failed),
                    (Tone::Quiet, tally.calls - tally.completed - tally.failed),
                ],
            }
        };
        (0..).zip(&self.by_column).map(column).collect()
    }
}

pub(crate) async fn show(visitor: Visitor, Query(choice): Query<Choice>) -> Shown {
    let period = PERIODS.iter().find(|period| period.value == choice.period);
    let period = period.ok_or_else(|| {
        ApiError::invalid("the period is one of 1h, 7d and 30d, or none for a day")
    })?;
    let report = Report::read(&visitor.access, period).await?;
    let all = &report.all;
    let tabs = view::tabs(
        &Section::TOOLS.link(),
        "period",
        period.value,
        PERIODS.map(|period| (period.value, period.name)),
    );
    let content = html! {
        .page.stack {
            (view::heading("Tools", "Counts, failures and latency. Waiting for approval is not latency.", tabs))
            @if let Some(at) = report.cut_at {
                (view::notice(Tone::Warn, html! {
                    "These are the newest " (format::count(all.calls)) " calls, back to " (format::minute(at)) "."
                }))
            }
            @if all.calls == 0 {
                (view::empty(Icon::CHART, "No calls in this period", "Choose a longer one, or come back when tools have been used."))
            } @else {
                dl.figures {
                    (figure("Calls", format::count(all.calls)))
                    (figure("Failed", format!("{:.1}%", 100.0 * all.failed as f64 / all.calls as f64)))
                    (figure("Median latency", all.latency(50)))
                    (figure("95th percentile", all.latency(95)))
                }
                figure.card.padded {
                    figcaption.row.wrap {
                        h2 { "Calls over time" } span.soft { "UTC" }
                        (chart::legend(&[(Tone::Busy, "Completed"), (Tone::Bad, "Failed or unknown"), (Tone::Quiet, "Other")]))
                    }
                    (chart::columns("Calls over time", &report.columns()))
                }
                (table(&report.by_tool, &Section::HISTORY.link().with("since", report.start)))
            }
        }
    };
    Ok(Page::new(Section::TOOLS, content).show(&visitor))
}

fn table(by_tool: &BTreeMap<String, Tally>, history: &Link) -> Markup {
    let mut tools: Vec<_> = by_tool.iter().collect();
    tools.sort_by_key(|(_, tally)| Reverse(tally.calls));
    tools.truncate(MAX_TOOLS);
    let most = tools.first().map_or(1, |(_, tally)| tally.calls) as f64;
    let slowest =
        tools.iter().filter_map(|(_, tally)| tally.percentile(95)).max().unwrap_or_default();
    let latency = |tally: &Tally, percent| {
        Stretch::new(
            Tone::Busy,
            0.0,
            tally.percentile(percent).unwrap_or_default().div_duration_f64(slowest),
        )
    };
    html! {
        .card { table {
            thead { tr {
                th { "Tool" } th.number { "Calls" } th.wide {} th.number { "Failed" }
                th.number { "Median" } th.number { "95th" } th.wide {}
            } }
            tbody { @for &(tool, tally) in &tools {
                @let [calls, completed, failed] = [tally.calls, tally.completed, tally.failed].map(|count| count as f64 / most);
                tr {
                    td.name.clip { a data-row href=(history.with("tool", tool)) { (text::line(tool)) } }
                    td.number { (format::count(tally.calls)) }
                    td.meter.wide { (chart::bar([
                        Stretch::new(Tone::Quiet, 0.0, calls),
                        Stretch::new(Tone::Busy, 0.0, completed),
                        Stretch::new(Tone::Bad, completed, completed + failed),
                    ])) }
                    td.number.soft[tally.failed == 0] { (format::count(tally.failed)) }
                    td.number { (tally.latency(50)) }
                    td.number { (tally.latency(95)) }
                    td.meter.wide { (chart::bar([latency(tally, 95).faint(), latency(tally, 50)])) }
                }
            } }
        } }
        @if by_tool.len() > MAX_TOOLS { p.soft { "These are the " (MAX_TOOLS) " most used of " (by_tool.len()) " tools." } }
    }
}
