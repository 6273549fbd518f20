//! Rewriting the absolute paths that installers put into launchers and editable installs. A plain
//! copy of those would run and import the other checkout's code, and install packages there.

use std::io::{self, Read, Write};
use std::path::Path;

use bstr::ByteSlice;
use foldhash::HashSet;
use withy_os::raw::{self, Bytes};
use withy_os::{Dir, Kind, Time, split_path};

use super::record::IncludedFiles;
use crate::base::{Item, ItemKind, ancestors};

/// The file that marks its directory as a Python virtualenv.
pub(super) const VIRTUALENV_MARKER: &str = "pyvenv.cfg";
const MAX_FILE_BYTES: u64 = 1 << 20;
/// A `#!` line has at most 255 bytes, which must also hold the rest of the interpreter's path.
const MAX_PATH_BYTES: usize = 200;

/// Rewrites the copies that name the checkout `from` to name `to`, which is open as `tree`.
/// Returns those that still name `from`, with reasons.
pub(crate) fn relocate_copies(
    included: &mut IncludedFiles,
    tree: &Dir,
    from: &Path,
    to: &Path,
) -> Vec<String> {
    let items = included.groups.iter().flat_map(|group| &group.items);
    let virtualenvs: HashSet<Bytes> = items
        .map(|item| split_path(&item.path))
        .filter(|(_, name)| *name == VIRTUALENV_MARKER.as_bytes())
        .map(|(directory, _)| directory.into())
        .collect();
    let items = included.groups.iter_mut().flat_map(|group| &mut group.items);
    items
        .filter(|item| is_written_by_an_installer(&item.path, &virtualenvs))
        .filter_map(|item| match rewrite(item, tree, raw::bytes(from), raw::bytes(to)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Some(format!("{}: {error}", item.path))
            }
            _ => None,
        })
        .collect()
}

fn is_written_by_an_installer(path: &[u8], virtualenvs: &HashSet<Bytes>) -> bool {
    let (directory, name) = split_path(path);
    // npm has links there, and pnpm has scripts.
    if directory.ends_with(b"node_modules/.bin") {
        return true;
    }
    let fits = match split_path(directory).1 {
        b"bin" | b"Scripts" => virtualenvs.contains(split_path(directory).0),
        b"site-packages" => {
            name.ends_with(b".pth") || name.ends_with(b".egg-link") || name.contains_str("editable")
        }
        _ => name == b"direct_url.json" || name == VIRTUALENV_MARKER.as_bytes(),
    };
    fits && ancestors(directory).any(|up| virtualenvs.contains(up))
}

fn rewrite(item: &mut Item, tree: &Dir, from: &[u8], to: &[u8]) -> io::Result<()> {
    let ItemKind::File { size: size @ ..=MAX_FILE_BYTES, .. } = &mut item.kind else {
        return Ok(());
    };
    let (directory, name) = split_path(&item.path);
    let dir = tree.descend(directory)?;
    let mut old = Vec::new();
    let Some(stat) = dir.stat(name)?.filter(|stat| stat.kind == Kind::File) else {
        return Ok(());
    };
    dir.open_file(name)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut old)?;
    let new = replace_path(&old, from, to);
    if new == old {
        return Ok(());
    }
    if old.contains(&0) || old.len() as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is binary, or too large"));
    }
    // Each kind of file would need its own kind of quoting.
    if to.len() > MAX_PATH_BYTES || !to.iter().all(|&byte| is_plain(byte)) {
        return Err(io::Error::other("the tree's path is too long, or would need quoting"));
    }
    // Python trusts its compiled copy of a file with the same time and size, and `make` would treat
    // a later time as up to date.
    let modified = Time { seconds: stat.modified.seconds.saturating_sub(1), ..stat.modified };
    let beside = [name, b".withy"].concat();
    dir.create_file(&beside, stat.mode)?.write_all(&new)?;
    dir.set_modified(&beside, modified)?;
    dir.replace(&beside, &dir, name)?;
    if (*size, item.modified) == (stat.size, stat.modified) {
        (*size, item.modified) = (new.len() as u64, modified);
    }
    Ok(())
}

/// Returns `text`, with `from` replaced by `to` in every path that is `from` or below it.
fn replace_path(text: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::new();
    let mut done = 0;
    for start in text.find_iter(from) {
        let before = &text[..start];
        let end = start + from.len();
        let begins = before.last().is_none_or(|&byte| !is_plain(byte)) || before.ends_with(b"://");
        if begins && text.get(end).is_none_or(|&byte| byte == b'/' || !is_plain(byte)) {
            replaced.extend([&text[done..start], to].concat());
            done = end;
        }
    }
    replaced.extend(&text[done..]);
    replaced
}

/// Returns whether `byte` needs no quoting in a shell, a `#!` line or a string literal.
fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"/._-+@".contains(&byte)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_are_replaced() {
        for (text, replaced) in [
            ("#!/app/.venv/bin/python", "#!/tree/.venv/bin/python"),
            ("/app\n/app/src:/app", "/tree\n/tree/src:/tree"),
            (r#"{"url": "file:///app"}"#, r#"{"url": "file:///tree"}"#),
            ("/app-lib /apple /srv/app /app/app", "/app-lib /apple /srv/app /tree/app"),
        ] {
            assert_eq!(replace_path(text.as_bytes(), b"/app", b"/tree").as_bstr(), replaced);
        }
    }
}
