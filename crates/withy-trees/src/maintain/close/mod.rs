//! Closing a tree: removing it only once its whole history is on origin, and it holds nothing else
//! but caches.

mod submodules;

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use withy_git::{Git, ObjectKind, Oid};
use withy_os::raw::Bytes;
use withy_os::{Kind, Stat};
use withy_store::{EventKind, TreeRecord};

use crate::base::{Code, Context, Error, ErrorKind, Home, Lease, Result, Verb, crash, hint};
use crate::ops::remove::{self, RemoveOptions, Removed, remove_for};
use crate::provision::include::{self, IncludedFiles};
use crate::snapshot::{self, Category, Inventory, Reason};
use crate::tree::{CARRY_MESSAGE, Checkout, Kept, Owned, own_branch, require_released};
use submodules::clean_submodule_entries;

const REMOTE: &str = "origin";
/// A remote that takes longer than this is assumed to hang.
const REMOTE_TIMEOUT: Duration = Duration::from_secs(10 * 60);

/// The commits that a close pushes to origin, each with its full ref name there.
pub type Publication = Vec<(String, Oid)>;

/// The stat data of the files in a tree and its admin directory, and its branches' tips.
#[derive(Debug, PartialEq, Eq)]
struct FileState(Vec<(Bytes, Stat)>, Vec<Oid>);

impl FileState {
    fn of(inventory: &Inventory) -> Self {
        let entry = inventory.scan.entries.iter().chain(&inventory.admin.scan.entries);
        let files = entry
            .filter(|entry| entry.stat.kind != Kind::Dir)
            .map(|entry| (entry.path.clone(), entry.stat))
            .collect();
        Self(files, inventory.branches.iter().map(|branch| branch.tip.clone()).collect())
    }
}

/// Returns what [`close_tree`] would publish, or why it would keep the tree.
pub(crate) fn preview(cx: &Context, lease: &Lease) -> Result<Publication> {
    let record = cx.record(lease.id())?;
    Ok(check_close(cx, lease, &record).map_err(|error| not_closed(error, &record))?.0)
}

/// Pushes a tree's history to origin, and removes the tree.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn close_tree(cx: &Context, lease: &Lease) -> Result<(Publication, Removed)> {
    let record = cx.record(lease.id())?;
    let close = || {
        let (publication, state) = check_close(cx, lease, &record)?;
        publish(cx, lease, &record, &publication)?;
        let owned = Owned::idle(record.clone())?;
        let check_again = |inventory: &Inventory, git: &Git| {
            let what = match &state {
                Some(state) if *state == FileState::of(inventory) => return Ok(()),
                Some(_) => "it",
                None if plan_publication(&cx.home, &owned, inventory, git, &HashSet::new())?
                    == publication =>
                {
                    return Ok(());
                }
                None => "its history",
            };
            Err(Error::refused(Code::Changed, format!("{what} changed meanwhile"))
                .hint("close it again"))
        };
        let removed = remove_for(cx, lease, Reason::Close, &RemoveOptions::default(), &check_again);
        // Origin has changed, so this cannot be reported as a refusal, which changes nothing.
        let removed = removed.map_err(|error| error.with_kind(ErrorKind::Failed))?;
        Ok((publication, removed))
    };
    close().or_else(|error: Error| {
        cx.store.add_event(&record.id, EventKind::Kept, &format!("not closed: {error}"))?;
        Err(not_closed(error, &record))
    })
}

/// Checks that a tree can be closed, and returns what to publish.
///
/// Git cannot check submodules again once they are in the trash. So for a tree with submodules,
/// this also returns the state that it must still be in then.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
fn check_close(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
) -> Result<(Publication, Option<FileState>)> {
    require_released(record)?;
    let owned = Owned::idle(record.clone())?;
    drop(remove::ensure_unused(cx, record.clone())?);
    let git = owned.checkout(&cx.git_for(lease)).git;
    // A tree that was started from another one includes that tree's carried changes.
    let tip = git.resolve_commit("HEAD")?.unwrap_or_else(|| record.base.clone());
    if record.carried || git.find_unpublished(&tip, CARRY_MESSAGE)?.is_some() {
        return Err(Error::refused(
            Code::Carried,
            "a push would publish the uncommitted changes that it carried",
        )
        .hint(hint!["use ", Verb::Rm.on(record.handle())]));
    }
    if git.push_urls(REMOTE)?.is_empty() {
        return Err(Error::refused(
            Code::NoRemote,
            format!("its repository has no remote `{REMOTE}`"),
        ));
    }
    let inventory = snapshot::inventory_in_place(cx, lease, &owned)?;
    let clean = clean_submodule_entries(&cx.home, &owned, &inventory, &git)?;
    let publication = plan_publication(&cx.home, &owned, &inventory, &git, &clean)?;
    Ok((publication, (!clean.is_empty()).then(|| FileState::of(&inventory))))
}

/// Lists the commits to push. Refuses a tree that holds anything that origin would not get.
fn plan_publication(
    home: &Home,
    owned: &Owned,
    inventory: &Inventory,
    git: &Git,
    clean: &HashSet<&Bytes>,
) -> Result<Publication> {
    let record = &owned.record;
    let inspection =
        Checkout { git: git.clone(), git_data: &owned.git_data, dir: &owned.dir }.inspect(home)?;
    let dirty: BTreeSet<_> = inspection.status.dirty.iter().map(|dirty| &dirty.path).collect();
    let mut blockers: Vec<_> =
        dirty.iter().map(|path| format!("{path} is not committed")).collect();
    blockers.extend(
        owned
            .git_data
            .operation(git)?
            .map(|operation| format!("it is in the middle of {operation}")),
    );
    blockers.extend(inspection.status.read_error.iter().chain(&inventory.scan.problems).cloned());
    let kept = Kept::read(&owned.admin())?.describe();
    blockers.extend(kept.iter().map(|work| format!("only the tree has {work}")));
    let links = inventory.links(record).leaving;
    blockers.extend(links.iter().map(|link| format!("the link {link} leaves the tree")));
    let explained = dirty.iter().chain(clean).copied().collect();
    let provided = include::provided(home, &record.id)?;
    blockers.extend(unknown_entries(inventory, &explained, &provided));
    if inventory.head.commit.is_none() {
        blockers.push("its HEAD has no commit".into());
    }
    let (Some(head), []) = (&inventory.head.commit, &blockers[..]) else {
        return Err(Error::refused(Code::NotClean, "it holds more than its commits")
            .listing(blockers)
            .hint(hint![
                "commit or remove these; or use ",
                Verb::Rm.on(record.handle()),
                ", which saves them"
            ]));
    };

    // Even when HEAD is on another branch, the tree's own history is that of its own branch.
    let own = own_branch(record);
    let own_tip = inventory.branches.iter().find(|branch| Some(&branch.name) == own.as_ref());
    let tip = match own_tip {
        Some(branch) if inventory.head.branch.is_some() => &branch.tip,
        _ => head,
    };
    let named = git.look_up(&Vec::from_iter(&inventory.admin.history))?.into_iter().flatten();
    let commits: Vec<_> =
        named.filter(|object| object.kind == ObjectKind::Commit).map(|object| object.oid).collect();
    let mut abandoned = git.reflog_only_commits(&commits, tip, record.branch.as_deref())?;
    // Another local branch has HEAD's commits, but nothing else would push them to origin.
    if !abandoned.contains(head) && !git.is_ancestor(head, tip)? {
        abandoned.push(head.clone());
    }
    abandoned.sort();
    let name = &record.name;
    let history =
        abandoned.into_iter().map(|oid| (format!("refs/heads/wip/{name}-history-{oid}"), oid));
    Ok([(format!("refs/heads/wip/{name}"), tip.clone())].into_iter().chain(history).collect())
}

/// Pushes, and then verifies the refs at each of the remote's push URLs.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
fn publish(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    publication: &Publication,
) -> Result<()> {
    // Run in the source, because a relative URL is resolved from there.
    let path = if record.source.is_dir() { &record.source } else { &record.repo };
    let git = cx.git_for(lease).in_dir(path).past_stand_in().within(REMOTE_TIMEOUT);
    git.push(REMOTE, publication)?;
    crash::point("close.pushed");
    for url in git.push_urls(REMOTE)? {
        let there = git.remote_refs(&url, publication.iter().map(|(name, _)| name))?;
        if let Some((name, oid)) =
            publication.iter().find(|(name, oid)| there.get(name) != Some(oid))
        {
            return Err(Error::failed(
                Code::NotPublished,
                format!("after the push, {REMOTE} does not have {} at {name}", oid.short()),
            ));
        }
    }
    let refs: Vec<_> = publication.iter().map(|(name, oid)| format!("{name} at {oid}")).collect();
    let text = format!("{REMOTE} has {}", refs.join(", "));
    cx.store.add_event(&record.id, EventKind::Published, &text)?;
    crash::point("close.published");
    Ok(())
}

/// Describes each entry that is not tracked, not Withy's own copy, and not a cache created after
/// the checkout. Skips the paths in `explained`.
fn unknown_entries(
    inventory: &Inventory,
    explained: &BTreeSet<&Bytes>,
    provided: &IncludedFiles,
) -> Vec<String> {
    let Some((_, stat_cache)) = &inventory.stat_cache else {
        return vec!["there is no record of what it held when it was created".into()];
    };
    let caches = inventory.classification.caches.iter().map(|&at| &inventory.scan.entries[at].path);
    let old_caches = caches.filter(|path| stat_cache.dir(path).is_some());
    let unknown = inventory.entries().filter_map(|(entry, category)| {
        let path = &entry.path;
        match category {
            _ if explained.contains(path) => None,
            Category::Nested => {
                let name = withy_os::split_path(path).1;
                matches!(name, b".git" | b"HEAD")
                    .then(|| format!("{path} belongs to a repository of its own"))
            }
            _ if entry.stat.kind == Kind::Dir
                || &path[..] == b".git"
                || inventory.admin.tracked.has(path) =>
            {
                None
            }
            Category::Cache | Category::Dependency => None,
            Category::Ignored
                if provided.is_as_copied(path, &entry.stat, entry.target.as_ref()) =>
            {
                None
            }
            Category::Ignored if provided.has(path) => {
                Some(format!("{path} is no longer the file that was copied"))
            }
            Category::Ignored => Some(format!("{path} is ignored, and not a cache")),
            Category::Work | Category::Special => Some(format!("{path} is unknown to git")),
        }
    });
    old_caches
        .map(|path| format!("{path} was there when the tree was created"))
        .chain(unknown)
        .collect()
}

fn not_closed(error: Error, record: &TreeRecord) -> Error {
    error.during(format_args!("{} was not closed", record.name))
}
