//! Refilling the spares of the repositories in use, and deleting all others.

use std::path::Path;

use jiff::Timestamp;
use serde::Serialize;
use withy_git::{Oid, Repository};
use withy_os::{Dir, LogFailure, Sharing};
use withy_store::WarmRecord;

use super::build::{SpareSpec, no_spares};
use super::{LockedSpare, Spare, SpareEntry};
use crate::admit::DiskRequest;
use crate::create::SizeEstimate;
use crate::{Code, Error, IoContext, Result, Trees};

/// How new spares are made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Method {
    Checkout,
    /// By sharing the blocks of each file of a template.
    Clone,
    /// By a snapshot of a template that is a Btrfs subvolume.
    Snapshot,
}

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

impl Trees {
    /// Creates the spares of `repository` now, and has them maintained from then on.
    pub fn warm(&self, repository: &Repository) -> Result<Warmed> {
        if self.settings.spares == 0 {
            return Err(if withy_os::IS_WINDOWS {
                Error::usage(Code::NoSpares, "there are no spares on Windows")
            } else {
                Error::usage(Code::NoSpares, "spares are turned off")
                    .hint("set `[trees] spares` in the config to 1")
            });
        }
        self.store.keep_warm(repository, withy_os::umask().cannot("read the umask")?)?;
        self.refill(repository)
    }

    /// Requests a refill after a tree of this `size` was created, if its repository has spares or
    /// should have them. A failure only makes later trees slower.
    pub(crate) fn request_spares(&self, repository: &Repository, weight: SizeEstimate) {
        // Spares keep following the checkout that they were first made for.
        let warm =
            self.store.warm_repositories().or_warn("cannot list the repositories with spares");
        let mut warm = warm.into_iter().flatten().map(|warm| warm.repository);
        let followed = warm.find(|warm| warm.common_dir == repository.common_dir);
        if let Some(repository) = followed.as_ref().or(weight.is_slow().then_some(repository))
            && let (1.., Ok(umask)) = (self.settings.spares, withy_os::umask())
        {
            self.store.keep_warm(repository, umask).or_warn("cannot request spares");
        }
    }

    /// Whether a refill has been requested, which [`Self::maintain_spares`] carries out.
    pub fn is_refill_due(&self) -> bool {
        self.store.warm_repositories().is_ok_and(|all| all.iter().any(|warm| warm.is_due))
    }

    /// Refills the requested spares, or with `all`, those of every repository. Returns an error for
    /// each repository where that failed. Temporarily changes the process's umask.
    pub fn maintain_spares(&self, all: bool) -> Result<Vec<Error>> {
        self.expire_spares()?;
        let own_umask = withy_os::umask().cannot("read the umask")?;
        let mut errors = Vec::new();
        for warm in self.store.warm_repositories()?.iter().filter(|warm| all || warm.is_due) {
            withy_os::set_umask(warm.umask);
            let refilled = self.refill(&warm.repository);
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
    pub(crate) fn expire_spares(&self) -> Result<()> {
        let is_wanted = |warm: &WarmRecord| {
            let is_recent = warm
                .used_at
                .checked_add(self.settings.idle)
                .map_or(true, |due| due > Timestamp::now());
            self.settings.spares > 0 && is_recent && warm.repository.root().is_dir()
        };
        // List these first, so that a spare requested just now is not mistaken for unwanted.
        let ids = self.spare_ids()?;
        let (wanted, unwanted): (Vec<_>, Vec<_>) =
            self.store.warm_repositories()?.into_iter().partition(is_wanted);
        for warm in unwanted {
            self.store.remove_warm_repository(&warm.repository.common_dir)?;
        }
        let stays = |entry: &SpareEntry| {
            entry.state.is_some()
                && wanted
                    .iter()
                    .any(|warm| warm.repository.common_dir == entry.place.repo.as_path())
        };
        for id in ids.iter().filter(|id| !self.read_spare(id).is_some_and(|entry| stays(&entry))) {
            if let Some(locked) =
                self.try_lock_spare(id, Sharing::Exclusive)?.filter(|locked| !stays(&locked.entry))
            {
                self.discard_spare(locked)?;
            }
        }
        Ok(())
    }

    #[tracing::instrument(name = "refill_spares", level = "debug", skip_all, fields(repo = %repository.common_dir.display()))]
    fn refill(&self, repository: &Repository) -> Result<Warmed> {
        let repo = &repository.common_dir;
        let _alone = self.lock_refills(repo)?;
        self.store.begin_refill(repo)?;
        let spec = self.spec(repository)?;
        let need = |bytes| DiskRequest { folder: &spec.trees_dir, repo, bytes };
        if let Err(shortage) = self.try_claim_space(need(0))? {
            self.free_spares_on(&shortage.place, false)?;
            return Err(self.no_space_error(&shortage));
        }

        let mut spares = 0;
        for entry in self.list_spares()?.iter().filter(|entry| entry.place.repo.as_path() == repo) {
            spares += usize::from(entry.state.is_some() && !entry.place.is_template);
            if entry.is_for(repo, &spec.trees_dir)
                && (entry.place.is_template || spares <= self.settings.spares)
            {
                self.refresh(entry, &spec)?
            } else {
                _ = self.discard_if_free(entry)?
            }
        }

        let method = probe(&spec.trees_dir)?;
        let bytes = (spec.tracked + spec.selection.wanted.weight()).bytes;
        let mut attempts = 2 * self.settings.spares + 2;
        loop {
            let (templates, spares): (Vec<_>, Vec<_>) =
                self.ready_spares(&spec)?.into_iter().partition(|entry| entry.place.is_template);
            let has_template_if_needed = method == Method::Checkout || !templates.is_empty();
            // Trees may take spares as fast as they are made. Each of those trees requests its own
            // refill.
            if (has_template_if_needed && spares.len() >= self.settings.spares) || attempts == 0 {
                return Ok(Warmed { spares: spares.len(), commit: spec.commit, bytes, method });
            }
            attempts -= 1;
            let _room = self
                .try_claim_space(need(bytes))?
                .map_err(|shortage| self.no_space_error(&shortage))?;
            match templates.first() {
                Some(template) => self.copy_template(template)?,
                None => self.check_out_spare(&spec, method)?,
            }
        }
    }

    fn ready_spares(&self, spec: &SpareSpec) -> Result<Vec<SpareEntry>> {
        let mut all = self.list_spares()?;
        all.retain(|entry| entry.state.is_some() && entry.is_for(&spec.repo, &spec.trees_dir));
        Ok(all)
    }

    fn copy_template(&self, template: &SpareEntry) -> Result<()> {
        let locked =
            self.try_lock_spare(&template.id, Sharing::Shared)?.and_then(LockedSpare::into_spare);
        let copied =
            self.duplicate(&locked.ok_or_else(|| no_spares("its template is being deleted"))?);
        match copied {
            Ok(Spare { locked, state }) => self.mark_ready_or_discard(locked, Ok(state)),
            Err(error) if error.code == Code::Changed => self.discard_if_free(template).map(drop),
            Err(error) => Err(error),
        }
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
