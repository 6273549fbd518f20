//! Named sets of repositories. A repository is in a group once, whichever checkout names it.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Serialize;
use withy_git::Repository;
use withy_store::{Name, Store};
use withy_trees::{Code, Error, Expected, Result, Verb, hint};

use crate::context::Context;
use crate::query::entry::lossy;
use crate::state::authority::require_user;

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Group {
    pub name: String,
    pub repos: Vec<Member>,
}

/// A repository of a [`Group`].
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Member {
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// It does not exist at that path any more.
    pub missing: bool,
}

/// The result of adding to a group.
#[derive(Debug)]
#[non_exhaustive]
pub struct Added {
    pub group: Group,
    /// How many of its repositories are new to it.
    pub new: usize,
    /// Why a scan skipped each directory that it did.
    pub skipped: Vec<Error>,
}

/// The roots of the repositories in the group `name`.
pub(crate) fn group(store: &Store, name: &str) -> Result<Vec<PathBuf>> {
    Ok(members(store, name)?.iter().map(|member| member.root().into()).collect())
}

pub(crate) fn describe_group(store: &Store, name: &str) -> Result<Group> {
    Ok(Group::new(name, &members(store, name)?))
}

pub(crate) fn groups(store: &Store) -> Result<Vec<Group>> {
    let describe = |name: &Name| Ok(Group::new(name.as_str(), &store.members(name.as_str())?));
    store.group_names()?.iter().map(describe).collect()
}

/// Adds the repositories that contain `paths` and those below `scanned`: all of them, or none.
#[tracing::instrument(level = "debug", skip_all, fields(group = %name))]
pub(crate) fn add_to_group(
    cx: &Context,
    name: &Name,
    paths: &[PathBuf],
    scanned: &[PathBuf],
) -> Result<Added> {
    require_user(cx, "edit a group")?;
    let mut chosen: Vec<_> =
        paths.iter().map(|path| source_repository(cx, path)).collect::<Result<_>>()?;
    let mut skipped = Vec::new();
    for dir in scanned {
        let found = cx.trees.search(dir)?;
        chosen.extend(found.repositories);
        skipped.extend(found.skipped);
    }
    if chosen.is_empty() {
        return Err(Error::usage(Code::NoRepositories, "no repository was found")
            .listing(skipped)
            .hint("a scan follows no link; give the path of a repository instead"));
    }
    let store = cx.store();
    let new = store.transaction(|| {
        let mut members = store.members(name.as_str())?;
        let known = members.len();
        for repository in chosen {
            if members.iter().all(|member| member.common_dir != repository.common_dir) {
                members
                    .iter()
                    .try_for_each(|member| require_not_nested(name, member, &repository))?;
                store.add_member(name, &repository)?;
                members.push(repository);
            }
        }
        Ok::<_, Error>(members.len() - known)
    })?;
    Ok(Added { group: describe_group(cx.store(), name.as_str())?, new, skipped })
}

/// Removes the repositories at `paths` from a group, or all if there are no paths. Returns what
/// is left.
pub(crate) fn remove_from_group(
    cx: &Context,
    name: &str,
    paths: &[PathBuf],
    expected: &Expected,
) -> Result<Group> {
    require_user(cx, "edit a group")?;
    let members = members(cx.store(), name)?;
    let store = cx.store();
    let leaving: Vec<_> = match paths {
        [] => members.iter().collect(),
        _ => {
            paths.iter().map(|path| find_member(cx, name, &members, path)).collect::<Result<_>>()?
        }
    };
    let roots: Vec<_> = leaving.iter().map(|member| member.root().to_string_lossy()).collect();
    expected.require("the group", roots.iter().map(AsRef::as_ref))?;
    store.transaction(|| {
        leaving.iter().try_for_each(|member| store.remove_member(name, &member.common_dir))
    })?;
    Ok(Group::new(name, &store.members(name)?))
}

fn members(store: &Store, name: &str) -> Result<Vec<Repository>> {
    Some(store.members(name)?).filter(|members| !members.is_empty()).ok_or_else(|| {
        Error::usage(Code::UnknownGroup, format!("there is no group called `{name}`"))
            .hint(hint![Verb::Group.on("ls"), " lists them"])
    })
}

/// The repository that contains `path`. Refuses one of Withy's trees, which will not last.
fn source_repository(cx: &Context, path: &Path) -> Result<Repository> {
    let repository = cx.source(Some(path))?.repository;
    if cx.trees.is_tree(&repository)? {
        let message = format!("{} is one of Withy's trees", repository.root().display());
        return Err(
            Error::usage(Code::NotASource, message).hint("add the checkout that it was made from")
        );
    }
    Ok(repository)
}

/// The member that `path` names, which may be gone from the disk.
fn find_member<'a>(
    cx: &Context,
    group: &str,
    members: &'a [Repository],
    path: &Path,
) -> Result<&'a Repository> {
    let place = real_path(&cx.caller.cwd.clone().unwrap_or_default().join(path));
    let by_repository = || {
        let repo = cx.trees.git().discover(&place).ok()?.common_dir;
        members.iter().find(|member| member.common_dir == repo)
    };
    members.iter().find(|member| member.root() == place).or_else(by_repository).ok_or_else(|| {
        Error::usage(Code::NotInGroup, format!("{} is not in {group}", path.display()))
            .hint(hint![Verb::Group.on("ls").value(group), " lists what is"])
    })
}

impl Group {
    fn new(name: &str, members: &[Repository]) -> Self {
        let member = |member: &Repository| Member {
            path: member.root().into(),
            missing: !member.root().is_dir() || !member.common_dir.is_dir(),
        };
        Self { name: name.into(), repos: members.iter().map(member).collect() }
    }
}

fn require_not_nested(group: &Name, one: &Repository, other: &Repository) -> Result<()> {
    let outer = one.root().min(other.root());
    let inner = one.root().max(other.root());
    if !inner.starts_with(outer) {
        return Ok(());
    }
    let outer = outer.display();
    let inner = inner.display();
    Err(Error::usage(
        Code::Nested,
        format!("{inner} is inside {outer}, so {group} cannot hold both"),
    )
    .hint(hint![
        "put them in different groups, or run ",
        Verb::Group.on("rm").value(group).value("PATH"),
        " first"
    ]))
}

/// Resolves the links in the part of `path` that exists.
fn real_path(path: &Path) -> PathBuf {
    withy_os::real_path(path).unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real_path(parent).join(name),
        _ => path.into(),
    })
}
