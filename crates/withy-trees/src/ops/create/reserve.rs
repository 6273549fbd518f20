//! Reserving an unused name, branch and directory for a new tree.

use std::path::{Path, PathBuf};

use withy_git::{Git, LooseRefs, Oid, Repository};
use withy_store::{Id, Store, TreeRecord};

use super::request::NewTree;
use crate::base::{Code, Context, Error, Result};
use crate::tree::{
    self, Base, GitData, InRepo, Naming, Source, base_pin, trees_dir_for, worktree_path,
};

/// The directory for a repository's new trees, and the branches that they must not clash with.
/// Reading these runs git, so it is done before the transaction that reserves a tree.
#[derive(Debug)]
pub struct RepoLayout {
    directory: PathBuf,
    branches: Vec<String>,
}

/// Reads what is needed to reserve trees in `repository`.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn repo_layout(cx: &Context, repository: &Repository) -> Result<RepoLayout> {
    let directory = trees_dir_for(cx, repository)?;
    let repo = &repository.common_dir;
    let git = cx.git.in_git_dir(repo);
    if GitData::of_repository(repo).ref_files().is_none()
        && let Some(place) = git.outside_ref_storage()?
    {
        let message = format!(
            "{} keeps its refs in {place}, where no snapshot would save a tree's own",
            repository.root().display()
        );
        return Err(Error::refused(Code::RefStorage, message)
            .hint("use a clone that has its refs in its git directory"));
    }
    // No other branch can clash with that of a tree.
    const START: &[u8] = b"refs/heads/withy";
    let wants = |name: &[u8]| {
        name == b"refs/heads"
            || name.get(..START.len()).is_some_and(|start| start.eq_ignore_ascii_case(START))
    };
    let refs = git.read_refs(repo, &wants, &mut LooseRefs::default())?;
    let branches = refs.iter().filter_map(|(name, _)| name.strip_prefix(b"refs/heads/"));
    let branches = branches.map(String::from_utf8_lossy);
    Ok(RepoLayout { directory, branches: branches.map(String::from).collect() })
}

/// Records a manual tree as pending, in one transaction with the writes that `also` makes.
pub(crate) fn reserve(
    cx: &Context,
    id: &Id,
    new: &NewTree,
    also: impl Fn(&TreeRecord) -> Result<()>,
) -> Result<TreeRecord> {
    let layout = repo_layout(cx, &new.source.repository)?;
    cx.store.transaction(|| {
        let mut record = record_pending(&cx.store, id, new, &layout, &new.naming, false)?;
        record.port = Some(tree::assign_ports(&cx.store, id)?);
        also(&record).map(|()| record)
    })
}

/// Records the tree of a job as pending, in the caller's transaction. The job then creates it
/// with `create_reserved`, or gives up with `abandon`.
pub(crate) fn reserve_for_job(
    store: &Store,
    id: &Id,
    new: &NewTree,
    layout: &RepoLayout,
    naming: &Naming,
) -> Result<TreeRecord> {
    record_pending(store, id, new, layout, naming, true)
}

/// Keeps git from pruning the base of a reserved tree.
pub(crate) fn pin_reserved(git: &Git, record: &TreeRecord) -> Result<()> {
    let git = git.in_repo_of(record);
    Base::read(&git, &record.base)?.pin(&git, record, &base_pin(&record.id))
}

/// Records a placeholder for a tree that cannot be created from `directory`, so that its job's
/// failure can be recorded.
pub(crate) fn reserve_placeholder(
    cx: &Context,
    id: &Id,
    directory: &Path,
    naming: &Naming,
) -> Result<TreeRecord> {
    let repository = Repository { common_dir: directory.into(), work_tree: None };
    let source = Source::at_root(repository);
    let naming = Naming::Free { stem: naming.stem().into(), from: 1 };
    let new = NewTree { on_branch: false, ..NewTree::new(source, Oid::placeholder(), naming) };
    let nowhere = RepoLayout { directory: cx.home.data(id), branches: Vec::new() };
    record_pending(&cx.store, id, &new, &nowhere, &new.naming, true)
}

#[tracing::instrument(level = "debug", skip_all, fields(tree = %id))]
fn record_pending(
    store: &Store,
    id: &Id,
    new: &NewTree,
    layout: &RepoLayout,
    naming: &Naming,
    for_job: bool,
) -> Result<TreeRecord> {
    // Git cannot have both a branch `withy` and one below it.
    let separator = if layout.branches.iter().any(|branch| branch == "withy") { '-' } else { '/' };
    let mut name_conflict = String::new();
    for name in naming.candidates() {
        let root = new.source.repository.root();
        let base = new.base.clone();
        let path = new.kind.work_dir(root, layout.directory.join(name.as_str()));
        let mut record = TreeRecord::pending(id.clone(), name, &new.source.repository, path, base);
        record.branch = new.on_branch.then(|| format!("withy{separator}{}", record.name));
        (record.for_job, record.carried, record.no_setup) = (for_job, new.carried, new.no_setup);
        (record.target, record.is_trial) = (new.target.clone(), new.is_trial);
        match find_name_conflict(store, &record, &layout.branches, naming)? {
            Some(found) => name_conflict = found,
            None if store.add_tree(&record)? => {
                if let Some(head) = &new.source.head {
                    store.cache_resolved_base(id, head)?;
                }
                return Ok(record);
            }
            None => {}
        }
    }
    Err(Error::refused(Code::NameTaken, format!("that name is taken: {name_conflict}"))
        .hint("choose another name, or leave it out to get a free one"))
}

/// Describes what stops `new` from using its name, branch or path, if anything does.
fn find_name_conflict(
    store: &Store,
    new: &TreeRecord,
    branches: &[String],
    naming: &Naming,
) -> Result<Option<String>> {
    // An automatic name also avoids removed trees, so that they can still be restored.
    let even_gone = matches!(naming, Naming::Free { .. });
    // On a case-insensitive volume, branches or directories that differ only in case are one
    // file.
    let ignores_case = new.repo.join("head").exists();
    let is_same = |one: &str, other: &str| {
        one == other || (ignores_case && one.to_lowercase() == other.to_lowercase())
    };
    let clashes = |existing: &&String| {
        let parts = new.branch.as_ref().and_then(|branch| {
            existing.split_at_checked(branch.len()).filter(|(start, _)| is_same(start, branch))
        });
        parts.is_some_and(|(_, rest)| rest.is_empty() || rest.starts_with('/'))
    };
    let live = if ignores_case { store.live_trees_of(&new.repo)? } else { Vec::new() };
    Ok(if store.has_tree(&new.repo, &new.name, even_gone)? {
        Some(format!("this repository has a tree {}", new.name))
    } else if let Some(other) = live.iter().find(|it| is_same(it.name.as_str(), new.name.as_str()))
    {
        Some(format!("this repository has a tree {}, and its volume ignores case", other.name))
    } else if let Some(branch) = branches.iter().find(clashes) {
        Some(format!("the branch {branch} exists"))
    } else {
        let occupied = worktree_path(new).filter(|path| path.symlink_metadata().is_ok());
        occupied.map(|path| format!("{} exists", path.display()))
    })
}
