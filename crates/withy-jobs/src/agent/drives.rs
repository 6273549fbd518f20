//! Resolving `subst` drives in tasks, at submission. The keeper and a sandboxed agent may be in
//! other logon sessions, where those letters mean nothing, or something else.

use withy_os::{Drive, Drives};

use crate::model::Caller;

/// Replaces such drives in `text` with real directories. Also returns the drives that it names
/// or the caller is on.
pub(crate) fn resolve_drives(caller: &Caller, text: &str) -> (String, Vec<Drive>) {
    let cwd = caller.cwd.as_deref().unwrap_or("".as_ref());
    resolve(&Drives::of_system(), text, &cwd.to_string_lossy())
}

/// Appends an explanation of `drives` for the agent to `text`.
pub(crate) fn explain(text: String, drives: &[Drive]) -> String {
    match listed(drives) {
        Some(list) => format!(
            "{text}\n\nThe user has drive letters for directories: {list}. You may not have them, \
             so use the directories. Paths in the user's messages have been rewritten that way."
        ),
        None => text,
    }
}

/// The note on `drives` for a job's report.
pub(crate) fn note(drives: &[Drive]) -> Option<String> {
    listed(drives).map(|list| format!("drives were resolved: {list}"))
}

fn resolve(all: &Drives, text: &str, cwd: &str) -> (String, Vec<Drive>) {
    let ((text, mut used), (_, mut of_cwd)) = (all.rewrite(text), all.rewrite(cwd));
    of_cwd.retain(|drive| !used.contains(drive));
    used.append(&mut of_cwd);
    (text, used)
}

fn listed(drives: &[Drive]) -> Option<String> {
    let each: Vec<_> = drives.iter().map(Drive::to_string).collect();
    (!each.is_empty()).then(|| each.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_drives_of_the_task_and_of_the_directory_are_each_listed_once() {
        let all = Drives::new(|letter| "VW".contains(letter).then(|| format!(r"\??\C:\{letter}")));
        let (text, drives) = resolve(&all, r"Write W:\new.txt", r"V:\app");
        assert_eq!(note(&drives).unwrap(), r"drives were resolved: W:\ is C:\W\, V:\ is C:\V\");
        assert!(explain(text, &drives).starts_with("Write C:\\W\\new.txt\n\nThe user has"));
        assert_eq!(resolve(&all, r"W:\a", r"W:\app").1.len(), 1);
        assert_eq!(explain("Task".into(), &resolve(&all, "Task", r"C:\app").1), "Task");
    }
}
