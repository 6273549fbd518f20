//! Adopting a worktree that git or another tool created. Its location and files stay unchanged.
//!
//! Git's worktree lock is the claim: it is created first, atomically, and only if there is none. A
//! failure or a crash before the tree is `ready` removes everything that Withy added.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use withy_git::{Git, Oid, Repository};
use withy_os::raw::Bytes;
use withy_os::real_path;
use withy_store::{EventKind, Id, Name, Store, TreeRecord, TreeState};

use crate::base::journal::{self, Intent};
use crate::base::{
    Code, Context, Error, Flag, IoContext, Lease, Result, Verb, crash, files, hint, locks,
};
use crate::snapshot;
use crate::tree::{
    self, InRepo, LOCK_FILE, Naming, Owned, Source, TOKEN_FILE, admin_root, base_pin, gitlink,
    lock_reason, new_token, slug, stat_cache_pin, trees_root,
};

/// A request to adopt a worktree.
#[derive(Debug, Clone, Copy)]
pub struct AdoptRequest<'a> {
    pub path: &'a Path,
    /// The tree's name. The default is that of its directory.
    pub name: Option<&'a Name>,
    /// The revision that its work forked from. The default is the source's HEAD.
    pub base: Option<&'a str>,
    /// The user's current directory, which becomes the source if the repository has no main
    /// checkout.
    pub here: Option<&'a Path>,
}

/// An adoption, as stored in the journal.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Adoption {
    admin: Bytes,
    token: String,
}

impl Intent for Adoption {
    const OPERATION: &str = "adopt";
}

/// Turns a linked worktree into a manual tree.
#[tracing::instrument(level = "debug", skip_all, fields(path = %request.path.display()))]
pub(crate) fn adopt_worktree(cx: &Context, request: AdoptRequest<'_>) -> Result<TreeRecord> {
    let path = request.path;
    let adopt = || {
        let (mut record, admin, head) = plan_adoption(cx, request)?;
        let lease = locks::lease_new_tree(cx, &record.id)?;
        let adoption = Adoption { admin: admin.as_path().into(), token: new_token()? };
        cx.store.transaction(|| {
            add_under_a_free_name(&cx.store, &mut record, request.name)?;
            record.port = Some(tree::assign_ports(&cx.store, &record.id)?);
            Ok::<_, Error>(journal::write(&cx.store, &record.id, &adoption)?)
        })?;
        crash::point("adopt.intent");
        match take_over(cx, &lease, &record, &admin, &adoption.token, &head) {
            Ok(()) => cx.record(&record.id),
            Err(error) => Err(match recover(cx, &lease, &record, &adoption) {
                Ok(()) => error,
                Err(stuck) => error.note(journal::not_recovered(stuck, &record)),
            }),
        }
    };
    adopt().map_err(|error| error.during(format_args!("{} was not adopted", path.display())))
}

/// Returns the record that the worktree would have, its admin directory and its HEAD.
fn plan_adoption(cx: &Context, request: AdoptRequest<'_>) -> Result<(TreeRecord, PathBuf, Oid)> {
    let Source { repository, .. } = tree::source(&cx.git, request.path)?;
    let path = repository.root();
    let repo = &repository.common_dir;
    if real_path(request.path).at("find", request.path)? != path {
        let message = format!("it is only a part of {}", path.display());
        return Err(
            Error::usage(Code::NotAWorktree, message).hint("name a worktree's top directory")
        );
    }
    let admin = linked_admin(&repository)?;
    require_unclaimed(&cx.store, path, &admin)?;
    require_not_nested(cx, path, repo)?;

    let git = cx.git.in_worktree(&admin, path);
    let head = git.head()?;
    let commit = head.commit.ok_or_else(|| {
        Error::usage(Code::NoCommits, "its branch has no commits yet").hint("make a first one")
    })?;
    let branch = head.branch.map(|branch| side_branch(&branch, &git, repo)).transpose()?;
    let source = Source::at_root(source_for(&cx.git, &repository, request.here)?);
    let fork = git.merge_base(&commit, &tree::resolve_base(&cx.git, &source, request.base)?)?;
    let base = fork.ok_or_else(|| {
        let other = request.base.unwrap_or("the source's HEAD");
        Error::usage(Code::UnknownBase, format!("it has no commit in common with {other}"))
            .hint(hint!["give ", Flag::Base, " the branch or commit that its work starts from"])
    })?;

    let id = Id::random().cannot("make an id")?;
    let name = request.name.cloned().or_else(|| name_after(path)).ok_or_else(|| {
        Error::usage(Code::Usage, "its directory's name is not a valid tree name")
            .hint(hint!["add ", Flag::Name])
    })?;
    let mut record = TreeRecord::pending(id, name, &source.repository, path.into(), base);
    // With its own branch as the base, only its later work counts; that names no target.
    let named = tree::choose_target(cx, &source, request.base)?;
    record.target = if named == branch { tree::choose_target(cx, &source, None)? } else { named };
    record.branch = branch;
    Ok((record, admin, commit))
}

/// Refuses a worktree that Withy already owns, or that someone has locked.
fn require_unclaimed(store: &Store, path: &Path, admin: &Path) -> Result<()> {
    let known = store.trees_at(path)?;
    if let Some(tree) = tree::worktrees(&known).find(|tree| !tree.state.is_gone()) {
        let error = Error::refused(Code::AlreadyOwned, format!("it is the tree {}", tree.name));
        return Err(match tree::observed_state(tree) {
            TreeState::Missing => error.hint(hint!["that tree is missing; run ", Verb::Doctor]),
            _ => error,
        });
    }
    let lock = admin.join(LOCK_FILE);
    // Unlocking it is how the user says that its home is gone.
    if files::exists(&admin.join(TOKEN_FILE))? && files::exists(&lock)? {
        return Err(Error::refused(Code::AlreadyOwned, "Withy has made or adopted it before")
            .hint(hint![
                "it may belong to another WITHY_HOME; if it was moved, run ",
                Verb::Doctor,
                " in it; if its home is gone, run `git worktree unlock` on it first"
            ]));
    }
    let Some(reason) = files::if_present(withy_os::file::read(&lock)).at("read", &lock)? else {
        return Ok(());
    };
    let message = match String::from_utf8_lossy(&reason).trim() {
        "" => "it is locked".into(),
        reason => format!("it is locked: {reason}"),
    };
    Err(Error::refused(Code::Locked, message)
        .hint("if whoever locked it is done with it, run `git worktree unlock` on it"))
}

/// Refuses a worktree that is inside another tree, or that contains something which its removal
/// must not delete.
fn require_not_nested(cx: &Context, path: &Path, repo: &Path) -> Result<()> {
    let refuse = |message: String| {
        Err(Error::refused(Code::Nested, message).hint("move it with `git worktree move` first"))
    };
    let root = real_path(&trees_root(cx)).unwrap_or_else(|_| trees_root(cx));
    let places = [(repo, "its repository"), (cx.home.path(), "Withy's home"), (&root, "the trees")];
    if let Some((_, what)) = places.iter().find(|(place, _)| place.starts_with(path)) {
        return Err(Error::refused(Code::Nested, format!("it holds {what}")));
    }
    for tree in tree::worktrees(&cx.store.live_trees()?) {
        if path.starts_with(&tree.path) {
            return refuse(format!("it is inside the tree {}, and goes with that", tree.name));
        } else if tree.path.starts_with(path) {
            return Err(Error::refused(Code::Nested, format!("it holds the tree {}", tree.name))
                .hint("remove that one first"));
        }
    }
    let admins = admin_root(repo);
    let admins = admins.read_dir().at("read", &admins)?.flatten();
    let mut others =
        admins.filter_map(|admin| real_path(&gitlink::registered_worktree(&admin.path())?).ok());
    if let Some(other) = others.find(|other| other != path && other.starts_with(path)) {
        return Err(Error::refused(
            Code::Nested,
            format!("it holds the worktree {}", other.display()),
        )
        .hint("move that one out with `git worktree move` first"));
    }
    if path.starts_with(cx.home.path()) {
        return refuse("it is inside Withy's home".into());
    }
    Ok(())
}

/// Returns the checkout in which the work of the worktree `own` will land.
fn source_for(git: &Git, own: &Repository, here: Option<&Path>) -> Result<Repository> {
    let main = git.discover(&own.common_dir)?;
    if main.work_tree.is_some() {
        return Ok(main);
    }
    let here = here.and_then(|here| git.discover(here).ok());
    Ok(here.filter(|here| here.common_dir == own.common_dir && here != own).unwrap_or(main))
}

fn add_under_a_free_name(
    store: &Store,
    record: &mut TreeRecord,
    given: Option<&Name>,
) -> Result<()> {
    let naming = match given {
        Some(name) => Naming::Exactly(name.clone()),
        None => Naming::Free { stem: record.name.to_string(), from: 1 },
    };
    for name in naming.candidates() {
        record.name = name;
        if !store.has_tree(&record.repo, &record.name, given.is_none())?
            && store.add_tree(record)?
        {
            return Ok(());
        }
    }
    Err(Error::refused(Code::NameTaken, format!("this repository has a tree {}", record.name))
        .hint(hint!["choose another with ", Flag::Name]))
}

fn take_over(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    admin: &Path,
    token: &str,
    head: &Oid,
) -> Result<()> {
    let draft = lock_draft(admin, record);
    withy_os::file::write(&draft, lock_reason(&record.name, token)).at("write", &draft)?;
    crash::point("adopt.drafted");
    files::rename(&draft, &admin.join(LOCK_FILE))?;
    crash::point("adopt.locked");
    tree::claim(cx, record, admin, token)?;
    crash::point("adopt.claimed");

    let owned = Owned::prove(cx.record(&record.id)?)?;
    let git = owned.checkout(&cx.git_for(lease)).git;
    git.pin(&base_pin(&record.id), &record.base)?;
    if *head != record.base {
        git.pin(&stat_cache_pin(&record.id), head)?;
    }
    crash::point("adopt.pinned");
    snapshot::set_stat_cache(
        &cx.home,
        &record.id,
        Some(snapshot::scan_into_stat_cache(&cx.home, &owned.dir, head, &git)?),
    )?;
    crash::point("adopt.stat-cached");
    journal::finish(&cx.store, lease, || {
        cx.store.set_tree_state(&record.id, TreeState::Ready)?;
        let text = format!("at the commit {}", head.short());
        Ok(cx.store.add_event(&record.id, EventKind::Adopted, &text)?)
    })
}

/// Recovers an interrupted adoption: leaves the worktree as Withy found it, and deletes its
/// record.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn recover(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    Adoption { admin, token }: &Adoption,
) -> Result<()> {
    let (admin, lock) = (admin.as_path(), admin.as_path().join(LOCK_FILE));
    files::remove(&lock_draft(admin, record))?;
    let reason = files::if_present(withy_os::file::read(&lock)).at("read", &lock)?;
    if reason.as_deref() == Some(lock_reason(&record.name, token).as_bytes()) {
        files::remove(&admin.join(TOKEN_FILE))?;
        crash::point("adopt.disowned");
        files::remove(&lock)?;
    }
    if record.repo.is_dir() {
        let git = cx.git_for(lease).uncancellable().in_repo_of(record);
        git.unpin(&format!("refs/withy/trees/{}", record.id))?;
    }
    files::remove_dir_all(&cx.home.data(&record.id))?;
    crash::point("adopt.undone");
    Ok(cx.store.transaction(|| {
        cx.store.clear_intent(&record.id)?;
        cx.store.forget_tree(&record.id)
    })?)
}

/// Returns the admin directory of `checkout`, if it is a linked worktree that git has registered at
/// this path.
fn linked_admin(checkout: &Repository) -> Result<PathBuf> {
    let path = checkout.root();
    let worktrees = admin_root(&checkout.common_dir);
    let admin = gitlink::git_dir_of(path).and_then(|admin| real_path(&admin).ok());
    let Some(admin) = admin.filter(|admin| admin.parent() == Some(&worktrees)) else {
        return Err(Error::refused(
            Code::MainCheckout,
            "it is a repository, not a linked worktree",
        )
        .hint("`git worktree list` shows the linked ones, after the first line"));
    };
    let registered = gitlink::registered_worktree(&admin);
    if registered.as_ref().and_then(|directory| real_path(directory).ok()).as_deref() != Some(path)
    {
        let place = registered.unwrap_or(admin);
        let message = format!("git knows this worktree as {}", place.display());
        return Err(Error::refused(Code::Unlinked, message)
            .hint("if it was moved, not copied, run `git worktree repair` in it"));
    }
    Ok(admin)
}

/// Returns the short name of `branch`. Refuses the main branch, because `pr` pushes a tree's own
/// branch and `discard` deletes it.
fn side_branch(branch: &Bytes, git: &Git, repo: &Path) -> Result<String> {
    let short = str::from_utf8(branch).ok().and_then(|name| name.strip_prefix("refs/heads/"));
    let hint = "switch it to a branch of its own first";
    let Some(short) = short else {
        let message = format!("Withy cannot keep a branch called {branch}");
        return Err(Error::usage(Code::BadBranch, message).hint(hint));
    };
    let git = git.in_git_dir(repo);
    if ["main", "master"].contains(&short)
        || git.head()?.branch.as_ref() == Some(branch)
        || git.default_branch("origin")?.as_deref() == Some(short)
    {
        let message = format!("it is on {short}, the repository's main branch");
        return Err(Error::refused(Code::MainCheckout, message).hint(hint));
    }
    Ok(short.into())
}

fn name_after(directory: &Path) -> Option<Name> {
    let label = directory.file_name()?.to_string_lossy();
    label.parse().ok().or_else(|| slug(&label)?.parse().ok())
}

fn lock_draft(admin: &Path, record: &TreeRecord) -> PathBuf {
    admin.join(format!("withy-lock-{}", record.id))
}
