//! Checking out a new tree's tracked files: from a spare if one fits, otherwise with git.

use std::path::Path;

use withy_git::{Config, Git, Oid, Repository};
use withy_os::{Copier, Dir};
use withy_store::TreeRecord;

use super::register;
use crate::base::space::{DiskClaim, DiskRequest, try_claim_space};
use crate::base::{Context, IoContext, Item, Lease, Result, SizeEstimate, copy, crash, files};
use crate::provision::include::Selection;
use crate::provision::spare::{Spare, SpareContents, find_spare, take_spare};
use crate::provision::{self, CHECKOUT_TIMEOUT, Cone};
use crate::snapshot::{self, FreshCheckout, Scan, ScanOptions};
use crate::tree::{self, GitData, Owned, stat_cache_pin, trees_dir_for};

/// What a creation obtains before it writes anything.
#[derive(Debug)]
pub(super) struct CreateInputs<'a> {
    cone: &'a Cone,
    spare: Option<Spare>,
    /// The size of the tracked files.
    estimate: SizeEstimate,
    claim: DiskClaim,
}

/// A tree that has its tracked files and its stat cache.
#[derive(Debug)]
pub(super) struct CheckedOut {
    pub(super) owned: Owned,
    pub(super) config: Config,
    pub(super) selection: Selection,
    pub(super) leftovers: SpareContents,
    /// The size of all its files, or `None` if it is sparse and so cannot use spares.
    pub(super) estimate: Option<SizeEstimate>,
}

/// Finds a spare if there is one, and claims disk space for the tree and its `included` files.
#[tracing::instrument(level = "debug", skip_all)]
pub(super) fn prepare_inputs<'a>(
    cx: &Context,
    repository: &Repository,
    base: &Oid,
    cone: &'a Cone,
    included: SizeEstimate,
) -> Result<CreateInputs<'a>> {
    let directory = &trees_dir_for(cx, repository)?;
    let repo = &repository.common_dir;
    if cone.is_whole()
        && let Some(spare) = find_spare(cx, repo, directory)
        && let Some(way) = spare.update_cost(&cx.git.in_git_dir(repo), base)
        && let bytes = spare.bytes_to_write(included).saturating_add(way.bytes)
        && let Ok(claim) = try_claim_space(cx, DiskRequest { directory, repo, bytes })?
    {
        return Ok(CreateInputs { cone, estimate: spare.size() + way, spare: Some(spare), claim });
    }
    let estimate = provision::estimate_checkout(&cx.git, repo, base, cone)?;
    let claim = provision::claim_space(
        cx,
        DiskRequest { directory, repo, bytes: (estimate + included).bytes },
    )?;
    Ok(CreateInputs { cone, spare: None, estimate, claim })
}

#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id, has_spare = inputs.spare.is_some()))]
pub(super) fn check_out_files(
    cx: &Context,
    lease: &Lease,
    record: &TreeRecord,
    token: &str,
    selection: Selection,
    inputs: CreateInputs<'_>,
) -> Result<CheckedOut> {
    let CreateInputs { cone, spare, estimate, mut claim } = inputs;
    let git = cx.git_for(lease).within(CHECKOUT_TIMEOUT);
    let admin = register::register(&cx.home, &git, record, token)?;
    copy_crypt_keys(&git, record, &admin)?;
    if record.is_trial {
        // Git has copied the source's patterns, but a check must see all of its commit.
        files::remove(&admin.join("info/sparse-checkout"))?;
    }
    let git_data = GitData::of_admin_dir(&admin, &record.repo);
    let git = git_data.git(&git, &record.path);
    let config = git.config()?;

    let had_spare = spare.is_some();
    let taken = spare
        .map(|spare| take_spare(cx, spare, record, &git_data, &git, &config, &selection.wanted));
    let taken = taken.transpose()?.flatten();
    tree::claim(cx, record, &admin, token)?;
    crash::point("create.claimed");
    let owned = Owned::prove(cx.record(&record.id)?)?;
    let stat_cache_hash = if let Some(taken) = &taken {
        if taken.commit != record.base {
            git.pin(&stat_cache_pin(&record.id), &taken.commit)?;
        }
        taken.stat_cache
    } else {
        if had_spare {
            drop(claim);
            claim =
                provision::claim_space_for(cx, record, (estimate + selection.wanted.size()).bytes)?;
        }
        if cone.is_whole() {
            git.check_out(&record.base)?;
        } else {
            cone.check_out(&git, &admin, &config, &record.base)?;
        }
        crash::point("create.checked-out");
        let index = &owned.git_data.index();
        snapshot::record_stat_cache(
            &cx.home,
            FreshCheckout {
                dir: &owned.dir,
                index,
                commit: &record.base,
                git: &git.uncancellable(),
                is_included: &|_| false,
            },
        )?
    };
    snapshot::set_stat_cache(&cx.home, &record.id, Some(stat_cache_hash))?;
    crash::point("create.stat-cached");

    drop(claim);
    let is_sparse = !cone.is_whole() || config.is_on("core.sparsecheckout");
    let estimate = (!is_sparse).then(|| estimate + selection.wanted.size());
    let leftovers = taken.map(|taken| (taken.provided, taken.written));
    Ok(CheckedOut { owned, config, selection, leftovers, estimate })
}

/// Copies git-crypt's keys, which it looks for in each worktree's own git directory. They are not
/// linked, because `git-crypt lock` in the tree deletes them.
fn copy_crypt_keys(git: &Git, record: &TreeRecord, admin: &Path) -> Result<()> {
    const KEYS: &str = "git-crypt/keys";
    let source = GitData::of_source(record);
    let mut places = [source.git_dir(), source.common_dir()].into_iter().map(|dir| dir.join(KEYS));
    let Some((from, path)) = places.find_map(|path| Some((Dir::open(&path).ok()?, path))) else {
        return Ok(());
    };
    let found =
        Scan::new(&from, ScanOptions::default()).at("read", &path)?.require_complete()?.entries;
    let keys: Vec<_> =
        found.into_iter().skip(1).filter_map(|key| Item::new(key.path, &key.stat, None)).collect();
    let to = admin.join(KEYS);
    files::create_parent(&to)?;
    let to = withy_os::create_private_dir(&to).and_then(|()| Dir::open(&to)).at("create", &to)?;
    copy(&keys, b"", (&from, &to), &Copier::new().cannot("read the umask")?, git.cancel()).map(drop)
}
