//! The Git LFS content of a private git directory. Git LFS takes what it lacks from the `lfs`
//! directory beside each alternate object directory, so most of it needs no copy in advance.

use std::collections::BTreeSet;
use std::path::Path;

use withy_git::{ConfigScope, Oid, Setting};
use withy_os::Dir;

use crate::base::{IoContext, Result, crash, files};
use crate::isolation::private::site::Site;
use crate::snapshot::lfs;
use crate::tree::{KEPT_LFS, Kept};

pub(in super::super) const STORAGE_KEY: &str = "lfs.storage";
/// The default place of the content, in a git directory.
pub(in super::super) const STORAGE: &str = "lfs";

/// Lets the private git directory, whose HEAD is at `commit`, read the repository's content.
pub(in super::super) fn lend(
    site: &Site<'_>,
    admin: &Path,
    settings: &[(ConfigScope, Setting)],
    commit: Option<&Oid>,
    kept: &Kept,
) -> Result<()> {
    let settings = || settings.iter().map(|(_, setting)| setting);
    let named = settings().rfind(|setting| &setting.key[..] == STORAGE_KEY.as_bytes());
    let named = named.and_then(|it| it.value.as_ref()).filter(|path| !path.is_empty());
    let storage = site.record.repo.join(named.map_or(Path::new(STORAGE), |path| path.as_path()));
    // The user's `git lfs prune` does not see the kept refs.
    lfs::copy_all(&admin.join(KEPT_LFS), &storage)?;
    if !storage.join("objects").is_dir() {
        return Ok(());
    }
    if settings().any(|setting| setting.key.starts_with(b"remote.")) {
        let tips: Vec<_> = commit.cloned().into_iter().chain(kept.objects()).collect();
        let unpushed = unpushed(site, &tips)?;
        // A push to a remote on this machine would put the link itself there.
        if settings().any(is_local_remote) {
            let own = site.git_dir.join(STORAGE);
            unpushed.iter().try_for_each(|name| lfs::copy(name, &storage, &own))?;
        } else {
            unpushed.iter().try_for_each(|name| link(site, &storage, name))?;
        }
    }
    if named.is_some() {
        add_alternate(site, &storage).at("write", &site.root)?;
    }
    Ok(())
}

/// Returns the content that `tips` need and no remote has. A push looks for it in no alternate.
fn unpushed(site: &Site<'_>, tips: &[Oid]) -> Result<BTreeSet<Oid>> {
    let git = crate::isolation::private::objects::git(site)?;
    let tips = git.look_up(&Vec::from_iter(tips.iter().map(Oid::as_str)))?;
    Ok(git.unpushed_lfs_pointers(&Vec::from_iter(tips.into_iter().flatten()))?)
}

fn is_local_remote(Setting { key, value }: &Setting) -> bool {
    let is_local = |url: &[u8]| url.starts_with(b"file:") || !url.contains(&b':');
    key.starts_with(b"remote.") && key.ends_with(b"url") && value.as_deref().is_some_and(is_local)
}

fn link(site: &Site<'_>, storage: &Path, name: &Oid) -> Result<()> {
    let (original, link) =
        (lfs::place(storage, name), lfs::place(&site.git_dir.join(STORAGE), name));
    if !original.is_file() {
        return Ok(());
    }
    files::create_parent(&link)?;
    files::open_parent(&link)
        .and_then(|(dir, name)| dir.create_link(name, withy_os::raw::bytes(&original)))
        .or_else(|_| files::copy_with_time(&original, &link))
        .at("write", &link)
}

/// Gives the repository the content that it lacks.
pub(in super::super) fn import(site: &Site<'_>) -> Result<()> {
    let own = site.git_dir.join(STORAGE);
    if !own.join("objects").is_dir() {
        return Ok(());
    }
    lfs::copy_all(&own, &lfs::storage(&site.git, &site.record.repo)?)?;
    crash::point("private.lfs-imported");
    Ok(())
}

/// Keeps a copy of the content that the refs of `kept` need.
pub(in super::super) fn save_kept(site: &Site<'_>, admin: &Path, kept: &Kept) -> Result<()> {
    let place = admin.join(KEPT_LFS);
    let objects = kept.objects();
    if objects.is_empty() {
        return files::remove_dir_all(&place);
    }
    let Some(storage) = lfs::storage_in_use(&site.git, &site.record.repo)? else { return Ok(()) };
    let objects = site.git.look_up(&Vec::from_iter(objects.iter().map(Oid::as_str)))?;
    let objects: Vec<_> = objects.into_iter().flatten().collect();
    let names = site.git.lfs_pointers(&objects, &site.record.base)?;
    names.iter().try_for_each(|name| lfs::copy(name, &storage, &place))
}

/// Adds an empty object directory that has `storage` beside it.
fn add_alternate(site: &Site<'_>, storage: &Path) -> std::io::Result<()> {
    let root = Dir::open(&site.root)?;
    root.create_path(b"objects")?;
    root.link_dir(STORAGE.as_bytes(), storage)?;
    let file = site.git_dir.join("objects/info/alternates");
    let line = [&withy_os::raw::slashed(&site.root.join("objects"))[..], b"\n"].concat();
    let present = withy_os::file::read(&file)?;
    withy_os::file::write(&file, [present, line].concat())
}
