//! Renders the result of a check.

use std::collections::BTreeMap;

use anstyle::Style;
use withy_jobs::{Check, CheckState};

use super::summary::elapsed;
use super::table::Cell;
use super::{ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, Text, WARNING, sanitize};

const OUTPUT_LINES: usize = 20;

/// Returns a check's state as a table cell.
pub(crate) fn cell(check: Option<&Check>) -> Cell {
    check.map_or((PLAIN, String::new()), |check| (style(check.state), check.state.as_str().into()))
}

/// Counts checks by state, as in "; checks: 2 passed, 1 failed".
pub(crate) fn tally<'a>(checks: impl Iterator<Item = &'a Check>) -> Text {
    let (mut text, mut counts) = (Text::default(), BTreeMap::<_, usize>::new());
    checks.for_each(|check| *counts.entry(check.state).or_default() += 1);
    for (place, (state, count)) in counts.into_iter().enumerate() {
        text.put(PLAIN, if place == 0 { "; checks: " } else { ", " });
        text.put(style(state), format_args!("{count} {}", state.as_str()));
    }
    text
}

fn style(state: CheckState) -> Style {
    match state {
        CheckState::Passed => GOOD,
        CheckState::Failed => BAD,
        CheckState::Running => ACCENT,
        CheckState::Stale | CheckState::Unknown | CheckState::Cancelled => WARNING,
    }
}

/// Adds a line such as "check failed: make test (3s)", then the cause, and optionally the last output.
pub(crate) fn result(text: &mut Text, check: &Check, with_output: bool) {
    let took = check.ended_at.map(|end| elapsed(check.started_at, end));
    let was = check.was.map(|was| format!("had {}", was.as_str()));
    let fixes = match check.fixes {
        0 => None,
        1 => Some("after 1 fix".into()),
        fixes => Some(format!("after {fixes} fixes")),
    };
    let remarks: Vec<_> = [was, took, fixes].into_iter().flatten().collect();
    text.put(PLAIN, "check ").put(style(check.state), check.state.as_str()).put(PLAIN, ": ");
    text.put(BOLD, sanitize(&check.command).trim().replace('\n', "; "));
    text.line(
        DIM,
        if remarks.is_empty() { "".into() } else { format!(" ({})", remarks.join(", ")) },
    );
    text.quote("  ", PLAIN, check.cause.as_deref().unwrap_or_default());
    if with_output && check.state == CheckState::Failed {
        let lines: Vec<_> = check.output.trim_end().lines().collect();
        text.quote("  │ ", PLAIN, &lines[lines.len().saturating_sub(OUTPUT_LINES)..].join("\n"));
    }
    for note in &check.notes {
        text.labelled(WARNING, "note", note);
    }
}
