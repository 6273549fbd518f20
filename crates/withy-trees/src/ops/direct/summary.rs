//! Listing what a reversal changes besides the files in the job's diff.

use std::collections::BTreeSet;

use withy_git::{Entry, Head};
use withy_os::Kind;
use withy_os::raw::Bytes;

use super::reversal::Reversal;
use crate::base::ancestors;
use crate::inspect::direct::{Change, ChangeSet};
use crate::snapshot::Version;

/// Returns a note that lists those changes, if there are any. `reversal` was planned from
/// `versions`.
pub(super) fn beyond_diff(
    reversal: &Reversal,
    versions: &ChangeSet<Version>,
    diff: &ChangeSet<Entry>,
) -> Option<String> {
    let is_directory =
        |version: &Option<Version>| version.as_ref().is_some_and(|it| it.kind() == Kind::Dir);
    let directories =
        versions.0.iter().filter(|(_, it)| is_directory(&it.from) || is_directory(&it.to));
    // A directory that is created or deleted is listed instead of its contents.
    let whole: BTreeSet<&[u8]> = directories
        .clone()
        .filter(|(_, change)| is_directory(&change.from) != is_directory(&change.to))
        .map(|(path, _)| &path[..])
        .collect();
    let implied: BTreeSet<_> = diff.0.keys().flat_map(|path| ancestors(path)).collect();
    let directories = directories
        .map(|(path, _)| path)
        .filter(|path| !(whole.contains(&path[..]) && implied.contains(&path[..])));
    let files = reversal.files.files().iter().filter(|path| !diff.0.contains_key(*path));
    let outermost = |path: &Bytes| {
        Bytes::from(ancestors(path).filter(|above| whole.contains(above)).last().unwrap_or(path))
    };
    let paths: BTreeSet<_> = files.chain(directories).map(outermost).collect();

    let mut lines: Vec<_> = paths.iter().map(Bytes::to_string).collect();
    let staged = reversal.index.iter().filter(|(path, _)| !diff.0.contains_key(path));
    lines.extend(staged.map(|(path, _)| format!("{path}, in the index")));
    if let Some((name, Change { from, to, .. })) = &reversal.branch {
        let [from, to] = [from, to].map(|tip| tip.as_ref().map_or("nothing", |tip| tip.short()));
        lines.push(format!("{name}, from {from} to {to}"));
    }
    let [from, to] = reversal.heads.each_ref().map(describe);
    if from != to {
        lines.push(format!("HEAD, from {from} to {to}"));
    }
    if !reversal.operation.is_empty() {
        lines.push("the state of a merge, rebase, cherry-pick or revert".into());
    }
    let verb = if reversal.is_undo { "undone" } else { "applied again" };
    (!lines.is_empty()).then(|| format!("also {verb}:\n  {}", lines.join("\n  ")))
}

fn describe(head: &Head) -> String {
    match (&head.branch, &head.commit) {
        (Some(branch), _) => branch.to_string(),
        (None, commit) => commit.as_ref().map_or("nothing", |commit| commit.short()).into(),
    }
}
