//! Refilling the spares of the repositories in use, and deleting all others.

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;
use withy_git::{Oid, Repository};
use withy_os::{Dir, LogFailure, Sharing};
use withy_store::{Store, WarmRecord};

use super::build::{self, Method, SpareSpec, check_out_spare, mark_ready_or_discard};
use super::conditions::no_spares;
use super::duplicate;
use super::pool::{
    LockedSpare, Spare, SpareEntry, discard_if_free, discard_spare, free_spares_on, list_spares,
    lock_refills, read_spare, spare_ids, try_lock_spare,
};
use crate::base::space::{DiskRequest, no_space_error, try_claim_space};
use crate::base::{Code, Context, Error, Home, IoContext, Result, SizeEstimate};

/// The spares that are ready for a repository.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Warmed {
    pub spares: usize,
    pub commit: Oid,
    /// The size of each spare. Copies of a template share most of their blocks with it.
    pub bytes: u64,
    pub method: Method,
}

/// Creates the spares of `repository` now, and has them maintained from then on.
pub(crate) fn warm(cx: &Context, repository: &Repository) -> Result<Warmed> {
    if cx.settings.spares == 0 {
        return Err(if withy_os::IS_WINDOWS {
            Error::usage(Code::NoSpares, "there are no spares on Windows")
        } else {
            Error::usage(Code::NoSpares, "spares are turned off")
                .hint("set `[trees] spares` in the config to 1")
        });
    }
    cx.store.keep_warm(repository, withy_os::umask().cannot("read the umask")?)?;
    refill(cx, repository)
}

/// Requests a refill after a tree of this `size` was created, if its repository has spares or
/// should have them. A failure only makes later trees slower.
pub(crate) fn request_spares(cx: &Context, repository: &Repository, size: SizeEstimate) {
    // Spares keep following the checkout that they were first made for.
    let warm = cx.store.warm_repositories().or_warn("cannot list the repositories with spares");
    let mut warm = warm.into_iter().flatten().map(|warm| warm.repository);
    let followed = warm.find(|warm| warm.common_dir == repository.common_dir);
    if let Some(repository) = followed.as_ref().or(size.is_slow().then_some(repository))
        && cx.settings.spares > 0
        && let Ok(umask) = withy_os::umask()
    {
        cx.store.keep_warm(repository, umask).or_warn("cannot request spares");
    }
}

/// Whether a refill has been requested, which [`maintain_spares`] carries out.
pub(crate) fn is_refill_due(store: &Store) -> bool {
    store.warm_repositories().is_ok_and(|all| all.iter().any(|warm| warm.is_due))
}

/// Refills the requested spares, or with `all`, those of every repository. Returns an error for
/// each repository where that failed. Temporarily changes the process's umask.
pub(crate) fn maintain_spares(cx: &Context, all: bool) -> Result<Vec<Error>> {
    expire_spares(cx)?;
    let own_umask = withy_os::umask().cannot("read the umask")?;
    let mut errors = Vec::new();
    for warm in cx.store.warm_repositories()?.iter().filter(|warm| all || warm.is_due) {
        withy_os::set_umask(warm.umask);
        let refilled = refill(cx, &warm.repository);
        withy_os::set_umask(own_umask);
        let root = warm.repository.root().display();
        match refilled {
            Ok(_) => {}
            Err(error) if matches!(error.code, Code::NoSpares | Code::NoSpace) => {
                tracing::debug!("no spare for {root}: {error}")
            }
            Err(error) => errors.push(error.during(format_args!("no spare for {root}"))),
        }
    }
    Ok(errors)
}

/// Deletes incomplete spares, and those of repositories that are gone or long unused.
pub(crate) fn expire_spares(cx: &Context) -> Result<()> {
    let is_wanted = |warm: &WarmRecord| {
        let is_recent =
            warm.used_at.checked_add(cx.settings.idle).map_or(true, |due| due > Timestamp::now());
        cx.settings.spares > 0 && is_recent && warm.repository.root().is_dir()
    };
    // List these first, so that a spare requested just now is not mistaken for unwanted.
    let ids = spare_ids(&cx.home)?;
    let (wanted, unwanted): (Vec<_>, Vec<_>) =
        cx.store.warm_repositories()?.into_iter().partition(is_wanted);
    for warm in unwanted {
        cx.store.remove_warm_repository(&warm.repository.common_dir)?;
    }
    let stays = |entry: &SpareEntry| {
        entry.state.is_some()
            && wanted.iter().any(|warm| warm.repository.common_dir == entry.location.repo.as_path())
    };
    for id in ids.iter().filter(|id| !read_spare(&cx.home, id).is_some_and(|entry| stays(&entry))) {
        if let Some(locked) =
            try_lock_spare(&cx.home, id, Sharing::Exclusive)?.filter(|locked| !stays(&locked.entry))
        {
            discard_spare(&cx.home, locked)?;
        }
    }
    Ok(())
}

#[tracing::instrument(name = "refill_spares", level = "debug", skip_all, fields(repo = %repository.common_dir.display()))]
fn refill(cx: &Context, repository: &Repository) -> Result<Warmed> {
    let repo = &repository.common_dir;
    let _lock = lock_refills(cx, repo)?;
    cx.store.begin_refill(repo)?;
    let spec = build::spec(cx, repository)?;
    let need = |bytes| DiskRequest { directory: &spec.trees_dir, repo, bytes };
    if let Err(shortage) = try_claim_space(cx, need(0))? {
        free_spares_on(cx, &shortage.place, false)?;
        return Err(no_space_error(&shortage));
    }

    let mut spares = 0;
    for entry in list_spares(&cx.home)?.iter().filter(|entry| entry.location.repo.as_path() == repo)
    {
        spares += usize::from(entry.state.is_some() && !entry.location.is_template);
        if entry.is_for(repo, &spec.trees_dir)
            && (entry.location.is_template || spares <= cx.settings.spares)
        {
            build::refresh(&cx.home, entry, &spec)?;
        } else {
            discard_if_free(&cx.home, entry)?;
        }
    }

    let method = probe(&spec.trees_dir)?;
    let bytes = (spec.tracked + spec.selection.wanted.size()).bytes;
    let mut attempts = 2 * cx.settings.spares + 2;
    loop {
        let (templates, spares): (Vec<_>, Vec<_>) = ready_spares(&cx.home, &spec)?
            .into_iter()
            .partition(|entry| entry.location.is_template);
        let has_template_if_needed = method == Method::Checkout || !templates.is_empty();
        // Trees may take spares as fast as they are made. Each of those trees requests its own
        // refill.
        if (has_template_if_needed && spares.len() >= cx.settings.spares) || attempts == 0 {
            return Ok(Warmed { spares: spares.len(), commit: spec.commit, bytes, method });
        }
        attempts -= 1;
        let _room =
            try_claim_space(cx, need(bytes))?.map_err(|shortage| no_space_error(&shortage))?;
        match templates.first() {
            Some(template) => copy_template(cx, template)?,
            None => check_out_spare(cx, &spec, method)?,
        }
    }
}

fn ready_spares(home: &Home, spec: &SpareSpec) -> Result<Vec<SpareEntry>> {
    let mut all = list_spares(home)?;
    all.retain(|entry| entry.state.is_some() && entry.is_for(&spec.repo, &spec.trees_dir));
    Ok(all)
}

fn copy_template(cx: &Context, template: &SpareEntry) -> Result<()> {
    let locked =
        try_lock_spare(&cx.home, &template.id, Sharing::Shared)?.and_then(LockedSpare::into_spare);
    let locked = locked.ok_or_else(|| no_spares("its template is being deleted"))?;
    let copied = duplicate::duplicate(cx, &locked);
    // Discarding a changed template needs its exclusive lock.
    drop(locked);
    match copied {
        Ok(Spare { locked, state }) => mark_ready_or_discard(&cx.home, locked, Ok(state)),
        Err(error) if error.code == Code::Changed => discard_if_free(&cx.home, template).map(drop),
        Err(error) => Err(error),
    }
}

/// Finds the cheapest way to copy a checkout that the file system of `path` supports.
fn probe(path: &Path) -> Result<Method> {
    const PROBE: &[u8] = b".probe";
    let dir = Dir::open(path).at("open", path)?;
    // An earlier probe may have been killed.
    let _ = dir.remove_dir(PROBE);
    Ok(if dir.create_subvolume(PROBE).and_then(|()| dir.remove_dir(PROBE)).is_ok() {
        Method::Snapshot
    } else if dir.can_clone() {
        Method::Clone
    } else {
        Method::Checkout
    })
}
