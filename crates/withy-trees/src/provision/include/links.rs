//! Retargeting the links that are copied from the source into a tree.

use std::iter;
use std::path::{Component, Path, PathBuf};

use withy_os::raw::Bytes;

use super::relocate::VIRTUALENV_MARKER;

/// Returns the target for the copy of the link at `path` in `source`, or `None` if it leaves the
/// source.
///
/// A link that reaches the source by an absolute or roundabout path would lead an agent back into
/// the user's checkout. So it gets the direct relative path to the same place in the tree.
pub(super) fn retarget(source: &Path, path: &Bytes, target: &Bytes) -> Option<Bytes> {
    let directory = path.as_path().parent()?;
    let mut place = source.join(directory);
    for component in target.as_path().components() {
        match component {
            Component::ParentDir => _ = place.pop(),
            Component::CurDir => {}
            _ => place.push(component),
        }
    }
    let place = place.strip_prefix(source).ok()?;

    let depth = directory.components().count();
    let mut steps =
        target.as_path().components().filter(|step| *step != Component::CurDir).peekable();
    let levels_up = iter::from_fn(|| steps.next_if_eq(&Component::ParentDir)).count();
    if levels_up <= depth && steps.all(|step| matches!(step, Component::Normal(_))) {
        return Some(target.clone());
    }
    let shared = directory.components().zip(place.components()).take_while(|(a, b)| a == b).count();
    let up = iter::repeat_n(Component::ParentDir, depth - shared);
    let way: PathBuf = up.chain(place.components().skip(shared)).collect();
    Some(if way.as_os_str().is_empty() { Path::new(".").into() } else { way.as_path().into() })
}

/// Returns `target` if the link at `path` is a virtualenv's Python, without which nothing in it
/// runs.
pub(super) fn interpreter(source: &Path, path: &Bytes, target: &Bytes) -> Option<Bytes> {
    let name = path.as_path().file_name()?.to_str()?;
    let directory = path.as_path().parent()?;
    let fits = ["python", "pypy", "graalpy"].iter().any(|start| name.starts_with(start))
        && target.as_path().is_absolute()
        && directory.ends_with("bin")
        && source.join(directory).with_file_name(VIRTUALENV_MARKER).is_file();
    fits.then(|| target.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copied_link_stays_in_its_tree() {
        for (target, copied) in [
            ("../tool/cli.js", Some("../tool/cli.js")),
            ("./beside/", Some("./beside/")),
            ("../..", Some("../..")),
            ("/src/app/deps/tool", Some("../tool")),
            ("../../../app/README.md", Some("../../README.md")),
            ("here/..", Some(".")),
            ("../../..", None),
            ("/src/app-other", None),
            ("/usr/bin/python3", None),
        ] {
            let path = Path::new("deps/.bin/link").into();
            let got = retarget(Path::new("/src/app"), &path, &Path::new(target).into());
            assert_eq!(got.map(|got| got.to_string()).as_deref(), copied, "{target}");
        }
    }
}
