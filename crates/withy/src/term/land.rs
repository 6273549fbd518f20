//! The result of a tree in a run of `land`.

use withy_jobs::{LandOutcome, LandResult};

use super::{ACCENT, BAD, DIM, GOOD, PLAIN, Text, WARNING};

const OUTPUT_LINES: usize = 20;

/// Adds a line such as "Landed fix-login on main", then its commits, or why it was left out.
pub(crate) fn result(text: &mut Text, result: &LandResult) {
    let name = result.name.as_ref().map_or("the convoy", |name| name.as_str());
    let target = result.target.as_deref().unwrap_or("its target");
    let fixes = match result.fixes {
        0 => String::new(),
        1 => ", after 1 fix".into(),
        fixes => format!(", after {fixes} fixes"),
    };
    let unchecked = if result.checks.is_empty() { ", unchecked" } else { "" };
    match result.outcome {
        LandOutcome::Queued => {
            text.line(PLAIN, format_args!("{name} is queued to land on {target}."))
        }
        LandOutcome::Planned => {
            let checks = Vec::from_iter(result.checks.iter().map(|check| format!("`{check}`")));
            let condition = if checks.is_empty() { "" } else { ", if it passes " };
            let checks = checks.join(" and ");
            text.line(
                PLAIN,
                format_args!("Would land {name} on {target}{unchecked}{condition}{checks}:"),
            )
        }
        LandOutcome::Landed => text
            .put(GOOD, "Landed")
            .line(PLAIN, format_args!(" {name} on {target}{unchecked}{fixes}:")),
        LandOutcome::UpToDate => {
            text.line(PLAIN, format_args!("{name} has nothing that {target} lacks."))
        }
        LandOutcome::LeftOut => {
            text.put(BAD, "Left out").put(PLAIN, format_args!(" {name}{fixes}"))
        }
        LandOutcome::Undone => text.line(PLAIN, format_args!("Took {name} back off {target}:")),
    };
    for commit in &result.commits {
        match &commit.commit {
            Some(id) => text
                .put(DIM, format_args!("  {} ", id.short()))
                .line(PLAIN, commit.message.lines().next().unwrap_or_default()),
            None => text.quote("  │ ", PLAIN, &commit.message),
        };
    }
    if let Some(error) = &result.error {
        text.labelled(PLAIN, "", &error.message);
        let lines =
            Vec::from_iter(result.output.iter().flat_map(|output| output.trim_end().lines()));
        text.quote("  │ ", PLAIN, &lines[lines.len().saturating_sub(OUTPUT_LINES)..].join("\n"));
        error.hint.iter().for_each(|hint| _ = text.labelled(ACCENT, "hint", hint));
    }
    result.notes.iter().for_each(|note| _ = text.labelled(WARNING, "note", note));
}
