//! Words hints for the dashboard's user: as a page, a button or a field.

use withy_jobs::{Action, Flag, Verb};

use crate::hints::Wording;

/// The wording for people at the dashboard.
pub(in crate::web) struct Buttons;

impl Wording for Buttons {
    const IMPERATIVE: &str = "use";

    fn describe(action: &Action) -> Option<String> {
        let Some(verb) = action.verb else {
            let options: Option<Vec<_>> = action.options().map(option).collect();
            return Some(options?.join(" and "));
        };
        let subject = action.values().next();
        let page = subject.map_or("its page".into(), |name| format!("the page of {name}"));
        let tab = |tab: &str| match subject {
            Some(name) => format!("the “{tab}” tab of {name}"),
            None => format!("its “{tab}” tab"),
        };
        let button = |label: &str| format!("“{label}” on {page}");
        let flags: Vec<_> = action.options().map(|(flag, _)| flag).collect();
        Some(match (verb, &flags[..]) {
            (Verb::Answer, []) => "“Answer” on the Approvals page".into(),
            (Verb::Approvals, []) => "the Approvals page".into(),
            (Verb::Approve, []) => "“Allow once” on the Approvals page".into(),
            (Verb::Deny, []) => "“Deny” on the Approvals page".into(),
            (Verb::Apply, []) => button("Apply…"),
            (Verb::Apply, [Flag::Commit]) => format!("“As one commit” under {}", button("Apply…")),
            (Verb::Apply, [Flag::Undo]) => button("Undo"),
            (Verb::Check, []) => format!("“Run check” on {}", tab("Checks")),
            (Verb::Compare, []) => tab("Compare"),
            (Verb::Diff, []) => tab("Diff"),
            (Verb::Discard | Verb::Rm, flags) => {
                let first = button(if verb == Verb::Rm { "Remove" } else { "Discard…" });
                match flags {
                    [] => first,
                    [Flag::Force] => format!("“Force…” under {first}"),
                    [Flag::DropIgnored] => format!("“Give the ignored files up…” under {first}"),
                    _ => return None,
                }
            }
            (Verb::Doctor, _) => "“Doctor…” on the Trees page".into(),
            (Verb::Gc, _) => "“Collect…” on the Trees page".into(),
            (Verb::Group | Verb::Run | Verb::Template, _) => "the Launch page".into(),
            (Verb::Hold, []) => button("Hold"),
            (Verb::Logs, [Flag::Check]) => tab("Checks"),
            (Verb::Logs, []) => tab("Activity"),
            (Verb::Ls, _) => "the Trees page".into(),
            (Verb::New, _) => {
                let options: Option<Vec<_>> = action.options().map(option).collect();
                let options: String = options?.iter().map(|it| format!(", with {it},")).collect();
                format!("“New tree…” on the Trees page{options}")
            }
            (Verb::Pr, []) => button("Push, and open a pull request…"),
            (Verb::Release, []) => button("Release"),
            (Verb::Restore, []) => button("Restore"),
            (Verb::Restore, [Flag::As]) => format!("“Fork” on {}", tab("Snapshots")),
            (Verb::Restore, [Flag::Snapshot] | [Flag::Snapshot, Flag::As]) => {
                let snapshot = action.options().next()?.1?;
                let fork = if action.has(Flag::As) { "“Fork” at " } else { "" };
                format!("{fork}the snapshot {snapshot} on {}", tab("Snapshots"))
            }
            // Only a queued job has this button. A hint that names a job is about its host.
            (Verb::Resume, []) if subject.is_none() => button("Resume now"),
            (Verb::Retry, []) => button("Retry"),
            (Verb::Send, []) => button("Send"),
            (Verb::Show, []) => page,
            (Verb::Snapshot, []) => format!("“Take a snapshot” on {}", tab("Snapshots")),
            (Verb::Snapshots, []) => tab("Snapshots"),
            (Verb::Stop, []) => button("Stop"),
            (Verb::Sync, []) => button("Sync with its target"),
            (Verb::Wait, []) => format!("{} to wait for it,", tab("Activity")),
            _ => return None,
        })
    }
}

fn option((flag, value): (Flag, Option<&str>)) -> Option<String> {
    let label = match flag {
        Flag::As => return Some("“Fork” on the “Snapshots” tab".into()),
        Flag::DropIgnored => return Some("“Give the ignored files up…”".into()),
        Flag::Force => return Some("“Force…”".into()),
        Flag::Snapshot => return Some("a snapshot from the “Snapshots” tab".into()),
        Flag::Undo => return Some("“Undo”".into()),
        Flag::AcceptLoss => "Files that it may destroy for good",
        Flag::Access => "Access",
        Flag::Allow => "Allowed unasked",
        Flag::Anyway => "although its check has failed",
        Flag::Base => "Base",
        Flag::Carry => "Start from my uncommitted changes",
        Flag::Check => "Check",
        Flag::CheckPreset => "Check preset",
        Flag::Commit => "As one commit",
        Flag::Direct => "Direct",
        Flag::Fix => "Rounds to fix a failed check",
        Flag::Host => "Machine",
        Flag::Merge => "By merging its history",
        Flag::Name => "Name",
        Flag::NoCheck => "Skip the default check",
        Flag::NoFence => "Lift the fence",
        Flag::NoSetup => "Skip `.withy/setup.sh`",
        Flag::Sparse => "Check out only these directories",
        Flag::Yes => "Let it work on these uncommitted changes",
        _ => return None,
    };
    // A value in capitals is a placeholder, which the field's label replaces.
    Some(match value.filter(|value| !value.chars().all(|c| c.is_ascii_uppercase())) {
        Some(value) => format!("the option “{label}” set to `{value}`"),
        None => format!("the option “{label}”"),
    })
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::hints::samples;

    #[test]
    fn every_label_in_a_hint_is_on_a_page() {
        let pages = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/web/pages");
        let pages = samples::source_below(&pages);
        for text in samples::actions().iter().filter_map(Buttons::describe) {
            for (label, _) in text.split('“').filter_map(|rest| rest.split_once('”')) {
                // A label may be the start or the end of a longer one.
                let forms = [format!("\"{label}"), format!("{label}\"")];
                assert!(forms.iter().any(|form| pages.contains(form)), "{text}");
            }
        }
    }
}
