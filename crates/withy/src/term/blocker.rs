//! Renders what a tree or its job waits for.

use withy_jobs::{Blocker, WaitReason};
use withy_trees::format_paths;

use super::summary::wait_reason;
use super::{ACCENT, PLAIN, Text, WARNING, escape_controls};

/// Adds that `who` waits for `blocker`, with the details and the next step.
pub(crate) fn describe(text: &mut Text, who: &str, blocker: &Blocker) {
    text.line(WARNING, format_args!("{who} waits {}.", purpose(blocker)));
    match blocker {
        Blocker::Approval { request, action } => {
            text.quote("  │ ", PLAIN, &escape_controls(action));
            text.line(
                ACCENT,
                format_args!("  `withy approve {request}` or `withy deny {request}`"),
            );
        }
        Blocker::Answer { request, question } => {
            text.quote("  │ ", PLAIN, &escape_controls(question));
            text.line(
                ACCENT,
                format_args!(
                    "  `withy answer {request} TEXT`; `withy approvals` shows the options"
                ),
            );
        }
        Blocker::Queue { behind, .. } if !behind.is_empty() => {
            text.line(PLAIN, format_args!("  behind {}", behind.join(", ")));
        }
        Blocker::Merge { conflicts } => {
            let paths = format_paths(conflicts.iter().map(|conflict| &conflict.path));
            text.quote("  ", PLAIN, &format!("conflicts in {paths}"));
        }
        Blocker::Queue { .. } | Blocker::Host | Blocker::Check | Blocker::Land => {}
    }
}

/// Describes `blocker`, to follow "it waits".
pub(crate) fn purpose(blocker: &Blocker) -> String {
    match blocker {
        Blocker::Approval { .. } => "for an approval".into(),
        Blocker::Answer { .. } => "for an answer".into(),
        Blocker::Queue { reason, .. } => wait_reason(*reason).to_string(),
        Blocker::Host => "for its host, which cannot be reached".into(),
        Blocker::Merge { .. } => "for its open merge to be resolved".into(),
        Blocker::Check => "for its check to end".into(),
        Blocker::Land => "to land".into(),
    }
}

/// Whether `blocker` is the kind of wait that every job has, and that ends by itself.
pub(crate) fn is_routine(blocker: &Blocker) -> bool {
    matches!(blocker, Blocker::Queue { reason: WaitReason::Turn, .. } | Blocker::Check)
}
