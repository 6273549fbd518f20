//! The directories of the source and of its repository, and the `.git` that joins them.

use std::fs;
use std::path::{Path, PathBuf};

use withy_os::{Copier, Dir, Kind, LogFailure};
use withy_store::{Id, TreeRecord};

use super::copy::copy_entry;
use super::record::own_directory;
use crate::base::{IoContext, Result, files};

const LINK: &[u8] = b".git";
/// A hard link to a file in the source, whose link count tells a move from a deletion.
const WITNESS: &str = "witness";

/// Saves the source's `.git` in `backup`, if it is a file or a link.
pub(super) fn save(tree: &TreeRecord, backup: &Path) -> Result<()> {
    let own = own_directory(backup);
    let save = || {
        withy_os::create_private_dir(&own)?;
        let source = Dir::open(&tree.source)?;
        let link = source.stat(LINK)?.filter(|stat| stat.kind != Kind::Dir);
        let inside = link.map_or(tree.repo.join("config"), |_| tree.source.join(".git"));
        fs::hard_link(inside, own.join(WITNESS)).or_debug("a move will look like a deletion");
        link.map_or(Ok(()), |stat| {
            copy_entry(&Copier::new()?, &source, &Dir::open(&own)?, LINK, &stat)
        })
    };
    save().at("back up", &tree.source.join(".git"))
}

/// Returns whether the source or its repository is elsewhere, or on a volume that is not mounted. A
/// second one must not be created then.
pub(super) fn has_moved(tree: &TreeRecord, backup: &Path) -> Result<bool> {
    let has_parent = |path: &PathBuf| path.parent().is_some_and(Path::is_dir);
    if !has_parent(&tree.source) || !(has_parent(&tree.repo) || tree.repo.starts_with(&tree.source))
    {
        return Ok(true);
    }
    let own = own_directory(backup);
    let witness = Dir::open(&own).and_then(|dir| dir.stat(WITNESS.as_bytes())).at("read", &own)?;
    Ok(!files::exists(&tree.source)? && witness.is_some_and(|stat| stat.links > 1))
}

/// Creates the two directories again, and the `.git` between them. Returns a line for the user if
/// that was not in place.
pub(super) fn put_back(tree: &TreeRecord, backup: &Path) -> Result<Option<String>> {
    let mut displaced = None;
    for path in [&tree.source, &tree.repo] {
        let repair = || {
            let (parent, name) = files::open_parent(path)?;
            match parent.stat(name)? {
                Some(stat) if stat.kind != Kind::Dir => return set_aside(path).map(Some),
                Some(stat) if stat.mode & 0o700 != 0o700 => {
                    parent.set_mode(name, stat.mode | 0o700)?
                }
                _ => {}
            }
            Ok(None)
        };
        displaced = displaced.or(files::if_present(repair()).at("repair", path)?.flatten());
        fs::create_dir_all(path).at("create", path)?;
    }
    let link = tree.source.join(".git");
    let put_back_link = || {
        let own = Dir::open(&own_directory(backup))?;
        let Some(saved) = own.stat(LINK)? else { return Ok(None) };
        let source = Dir::open(&tree.source)?;
        let content = |dir: &Dir| {
            let target = dir.read_link(LINK).map(|target| target.to_string());
            target.or_else(|_| std::io::read_to_string(dir.open_file(LINK)?)).ok()
        };
        if source.stat(LINK)?.is_some() && content(&source) == content(&own) {
            return Ok(None);
        }
        let is_dir = source.stat(LINK)?.is_some_and(|stat| stat.kind == Kind::Dir);
        let displaced = is_dir.then(|| set_aside(&link)).transpose()?;
        source.remove_file(LINK)?;
        copy_entry(&Copier::new()?, &own, &source, LINK, &saved)?;
        Ok::<_, std::io::Error>(Some(displaced.unwrap_or(format!("the link {}", link.display()))))
    };
    Ok(put_back_link().at("put back", &link)?.or(displaced))
}

/// Renames what has taken the place of `path`, and returns a line that says so.
fn set_aside(path: &Path) -> std::io::Result<String> {
    let mut aside = path.as_os_str().to_owned();
    aside.push(format!(".replaced-{}", Id::random()?));
    fs::rename(path, &aside)?;
    Ok(format!("{}; what had taken its place is now {}", path.display(), aside.display()))
}
