//! Making a tree's private git directory.

use std::io;

use withy_git::{Head, RefFormat, RefTarget};
use withy_os::Dir;

use super::site::{Site, Start};
use super::{config, files, hooks, lfs, objects, pins, refs, tables, worktrees};
use crate::base::{Code, Error, IoContext, Result, concurrently, crash};
use crate::tree::{Kept, Owned, gitlink};

/// Fills the private git directory, and points the tree at it.
pub(super) fn create(site: &Site<'_>, owned: &Owned) -> Result<()> {
    let (record, admin) = (&site.record, owned.admin());
    // A repository that a job has made is as private.
    if site.has_other_repository(&admin) {
        return Ok(());
    }
    withy_os::create_private_dir(&site.git_dir).at("create", &site.git_dir)?;
    crash::point("private.intent");
    let dir = Dir::open(&site.git_dir).at("open", &site.git_dir)?;
    let kept = Kept::read(&admin)?;
    let in_tree = owned.git_data.git(&site.git, &record.path);

    let (settings, copied) = concurrently(
        || in_tree.settings(),
        || {
            make_skeleton(&dir).at("write", &site.git_dir)?;
            objects::borrow(site)?;
            let head = owned.git_data.ref_files().and_then(|files| files.head());
            let head = head.map_or_else(|| in_tree.head(), Ok)?;
            let mut refs = refs::of_source(site)?;
            let pins = pins::pin(site, &dir, &mut refs, &kept)?;
            crash::point("private.pinned");
            let mut own_files = files::copy_own(&admin, site)?;
            if RefFormat::of(&admin) == RefFormat::Tables {
                own_files.extend(tables::copy_in(site, &admin)?);
            }
            Ok::<_, Error>((head, refs, pins, own_files))
        },
    );
    let (settings, (Head { branch, commit }, refs, pins, own_files)) = (settings?, copied?);
    let head = branch.map(RefTarget::Ref).or(commit.clone().map(RefTarget::Object));
    let head = head.ok_or_else(|| {
        Error::failed(Code::Git, format!("the HEAD of {} names no commit", record.name))
    })?;
    let kept_branch = head.object().and_then(|commit| kept.branch_at(commit));
    let private_head = kept_branch.map_or(head.clone(), |branch| RefTarget::Ref(branch.clone()));
    files::write(&dir, b"HEAD", &private_head.to_text()).at("write", &site.git_dir)?;

    // Git ignores this here. Gemini's sandbox opens only a git directory that names its worktree.
    gitlink::point_back(&site.git_dir, &record.path)?;

    let hooks_dir = config::hooks_dir(site, &settings);
    let shared_files = hooks::copy_in(site, &hooks_dir, &admin)?;
    let trusted = settings.iter().map(|(_, setting)| setting);
    withy_git::Git::trust_only(&site.git_dir, &admin, trusted).at("write", &site.root)?;
    let (base_settings, config) = config::write(site, &settings, &kept)?;
    config::WorktreeConfig::write(site, &admin, &kept)?;
    objects::load_kept(site, &admin)?;
    refs::write(site, &dir, refs, &kept)?;
    worktrees::copy_in(site, &admin, &kept)?;
    lfs::lend(site, &admin, &settings, commit.as_ref(), &kept)?;
    site.write_start(&Start {
        head,
        commit,
        pins,
        settings: base_settings,
        config,
        own_files,
        shared_files,
    })?;
    files::link_modules(&admin, &dir).at("link", &admin.join(files::MODULES))?;
    crash::point("private.made");
    site.link(&admin)?;
    crash::point("private.linked");
    Ok(())
}

fn make_skeleton(dir: &Dir) -> io::Result<()> {
    let paths = ["objects/pack", "refs/heads", "refs/tags", "hooks", "info"];
    paths.iter().try_for_each(|path| dir.create_path(path.as_bytes()).map(drop))
}
