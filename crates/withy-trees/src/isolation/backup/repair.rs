//! Repairing the damage to one repository, in the order in which git needs its parts.

use std::io;

use bstr::ByteSlice;
use withy_git::{Config, RefTarget};
use withy_os::raw::Bytes;
use withy_os::{Copier, Dir, Kind, LogFailure, split_path};
use withy_store::TreeRecord;

use super::copy::copy_entry;
use super::listing::{Listing, ObjectFile, below};
use super::record::{self, Record};
use super::repository::Repository;
use super::{checkouts, objects, refs};
use crate::base::{Context, IoContext, Result, crash, files, format_paths};

/// The entries that git creates and never deletes.
const PERMANENT: &[&str] = &["HEAD", "config", "index", "objects", "packed-refs"];
/// The entries that must all come from one repository.
const REPLACED: &[&str] = &["refs", "reftable", "packed-refs", "logs", "index", "shallow"];

/// Repairs `repository`, which is at `position` in `record`. Returns a line for each part that it
/// has put back.
pub(super) fn repair(
    cx: &Context,
    tree: &TreeRecord,
    repository: &Repository,
    record: &mut Record,
    position: usize,
) -> Result<Vec<String>> {
    restore_access(&repository.dir, &Bytes::default(), &repository.saved)
        .at("repair the modes in", &repository.path)?;
    let identity = || record::identity(&repository.dir).at("read", &repository.path);
    let identities = record.repositories[position].identity.zip(identity()?);
    let mut repairs = Vec::new();
    let is_same = identities.is_some_and(|(then, now)| then.is_same(&now))
        && !repository.has_lost(b"reftable/tables.list")?;
    if is_same {
        repairs.extend(make_readable(repository)?);
    }
    if !is_same || !is_readable(repository)? {
        record.repositories[position].identity = None;
        record.write(&repository.backup_root)?;
        repairs = vec![replace(repository, record)?];
        record.repositories[position].identity = identity()?;
        record.write(&repository.backup_root)?;
    }
    let saved = &record.repositories[position];
    repairs.extend(checkouts::put_back_registrations(repository)?);
    repairs.extend(objects::put_back(repository)?);
    crash::point("direct.objects-back");
    repairs.extend(refs::repair(cx, tree, repository, saved)?);
    Ok(repairs)
}

/// Gives the owner access to everything in `dir`, which is at `path` in the repository.
fn restore_access(dir: &Dir, path: &Bytes, saved: &Listing) -> io::Result<()> {
    for name in dir.names()? {
        let Some(now) = dir.stat(&name)? else { continue };
        let path = path.join(&name);
        let before = saved.get(&path).filter(|it| it.kind == now.kind).map(|it| it.mode & 0o600);
        let needed = match now.kind {
            // Git-annex keeps its objects in read-only directories.
            Kind::Dir if path.contains_str("annex/") => 0o500,
            Kind::Dir => 0o700,
            Kind::File => before.unwrap_or_default() | 0o400,
            _ => 0,
        };
        if now.mode & needed != needed {
            files::if_present(dir.set_mode(&name, now.mode | needed))?;
        }
        if now.kind == Kind::Dir {
            let inner = dir.open_dir(&name);
            files::if_present(inner.and_then(|inner| restore_access(&inner, &path, saved)))?;
        }
    }
    Ok(())
}

/// Puts back the files without which git cannot read the repository.
fn make_readable(repository: &Repository) -> Result<Option<String>> {
    let permanent: Vec<Bytes> = PERMANENT.iter().map(|name| name.as_bytes().into()).collect();
    let mut repaired: Vec<Bytes> =
        repository.put_back_lost(&permanent)?.into_iter().cloned().collect();
    for (path, stat) in below(&repository.list()?, b"refs") {
        // With a reftable, `refs/heads` is a file that keeps older versions of git out.
        let is_loose_ref = stat.kind == Kind::File && &path[..] != b"refs/heads";
        if is_loose_ref
            && repository.differs(path, Some(stat))?
            && repository.read(path)?.is_some_and(|content| RefTarget::parse(&content).is_none())
        {
            repository.remove(path)?;
            repository.put_back(path)?;
            repaired.push(path.clone());
        }
    }
    if repository.read(b"HEAD")?.and_then(|content| RefTarget::parse(&content)).is_none()
        && repository.differs(b"HEAD", repository.stat(b"HEAD")?.as_ref())?
    {
        repository.put_back(b"HEAD")?;
        repaired.push(b"HEAD"[..].into());
    }
    if repository.differs(b"config", repository.stat(b"config")?.as_ref())?
        && has_broken_config(repository)?
    {
        repository.put_back(b"config")?;
        repaired.push(b"config"[..].into());
    }
    Ok((!repaired.is_empty()).then(|| format_paths(&repaired)))
}

/// Returns whether git cannot parse the config, or would take the repository for another kind.
fn has_broken_config(repository: &Repository) -> Result<bool> {
    // Where git finds no repository, because it reads the config of one before anything else.
    let git = repository.git.in_git_dir(&record::own_directory(&repository.backup_root));
    let saved = git.config_in(&repository.backup_path.join("config"))?;
    let now = git.config_in(&repository.full(b"config")).or_debug("the config is broken");
    git.cancel().check()?;
    let is_other_kind = |now: Config| {
        ["extensions.objectformat", "extensions.refstorage"]
            .iter()
            .any(|key| now.get(key) != saved.get(key))
            || (now.is_on("core.bare") && !saved.is_on("core.bare"))
            || now.get("core.worktree").is_some_and(|path| Some(path) != saved.get("core.worktree"))
    };
    Ok(now.is_none_or(is_other_kind))
}

fn is_readable(repository: &Repository) -> Result<bool> {
    // Git takes a reftable with a missing table for one without refs.
    for table in repository.read(b"reftable/tables.list")?.unwrap_or_default().lines() {
        let stat = repository.stat(&[b"reftable/", table].concat())?;
        if stat.is_none_or(|stat| stat.size == 0) {
            return Ok(false);
        }
    }
    match repository.git.refs("refs") {
        Ok(_) => Ok(true),
        Err(withy_git::Error::Failed { .. }) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Puts the repository back as a whole, because it is gone or another is in its place. That one's
/// objects stay, and its other files are copied into the backup.
fn replace(repository: &Repository, record: &mut Record) -> Result<String> {
    let mut line = "the whole repository".to_owned();
    if repository.stat(b"HEAD")?.is_some() {
        record.replacements += 1;
        record.write(&repository.backup_root)?;
        save_displaced(repository, record.replacements)?;
        let head = repository.git.head().or_debug("cannot read what replaced the repository");
        if let Some(commit) = head.and_then(|head| head.commit) {
            line += &format!(", in place of one whose HEAD was {}", commit.short());
        }
    }
    REPLACED.iter().try_for_each(|name| repository.remove(name.as_bytes()))?;
    crash::point("direct.replacing");
    for path in repository.saved.keys() {
        let is_apart = path.starts_with(b"worktrees/") || ObjectFile::at(path).is_some();
        if !is_apart
            && !objects::is_summary(path)
            && repository.differs(path, repository.stat(path)?.as_ref())?
        {
            repository.put_back(path)?;
        }
    }
    Ok(line)
}

fn save_displaced(repository: &Repository, number: usize) -> Result<()> {
    let path = record::own_directory(&repository.backup_root).join(format!("replaced-{number}"));
    let listing = repository.list()?;
    let save = || {
        withy_os::create_private_dir(&path)?;
        let root = Dir::open(&path)?;
        let copier = Copier::new()?;
        for (path, stat) in &listing {
            let (directory, name) = split_path(path);
            if stat.kind == Kind::Dir {
                root.create_path(path)?;
            } else if ObjectFile::at(path).is_none() && !path.starts_with(b"worktrees/") {
                let from = repository.dir.descend(directory)?;
                files::if_present(copy_entry(
                    &copier,
                    &from,
                    &root.descend(directory)?,
                    name,
                    stat,
                ))?;
            }
        }
        Ok::<_, io::Error>(())
    };
    save().at("write", &path)
}
