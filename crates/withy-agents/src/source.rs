//! Translates the user's rules about paths in the source to the same paths in the tree.

use std::path::{Path, PathBuf};

use crate::turn::Task;

/// Translates `pattern` to a path or glob in the tree, if it names something in the source.
///
/// Returns `None` for the whole source: a user may keep agents out of it and still give them a
/// tree.
pub(crate) fn in_tree(pattern: &str, task: &Task) -> Option<PathBuf> {
    let pattern = match pattern.strip_prefix("~/") {
        Some(rest) => task.home.as_ref()?.join(rest),
        None => PathBuf::from(pattern),
    };
    let below = pattern.strip_prefix(&task.source).ok().or_else(|| any_depth(&pattern, task))?;
    let is_whole = below.iter().all(|part| part == "*" || part == "**");
    (!is_whole && task.source != task.tree).then(|| task.tree.join(below))
}

/// Returns `**/*.env` for `/home/me/**/*.env`, if the source is somewhere in `/home/me`.
fn any_depth<'a>(pattern: &'a Path, task: &Task) -> Option<&'a Path> {
    let mut rests = task.source.ancestors().filter_map(|dir| pattern.strip_prefix(dir).ok());
    rests.find(|rest| rest.starts_with("**"))
}
