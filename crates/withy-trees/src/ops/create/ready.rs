//! Making a checkout ready to work in: submodules, copies from the source, and the setup script.

use std::path::Path;

use withy_git::Config;
use withy_os::Time;
use withy_os::raw::Bytes;
use withy_store::TreeRecord;

use super::check_out::CheckedOut;
use crate::base::{Context, Home, Lease, Result, ancestors, crash, format_list, format_paths};
use crate::provision::include::{self, CopyTarget, IncludedFiles, Selection};
use crate::provision::spare::{SpareContents, request_spares};
use crate::provision::{self, CHECKOUT_TIMEOUT};
use crate::snapshot::record_installed;
use crate::tree::Owned;

/// A callback that runs the repository's setup script in a tree, if there is one. The error code
/// `survivors` means that the script's processes may still be running.
pub type SetUp<'a> = &'a dyn Fn(&Lease, &TreeRecord) -> Result<()>;

/// Notes for the user about a tree that has been made ready.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Notes {
    /// What was done besides the checkout.
    pub remarks: Vec<String>,
    /// What the tree lacks.
    pub warnings: Vec<String>,
}

pub(super) fn make_ready(
    cx: &Context,
    lease: &Lease,
    checked_out: CheckedOut,
    set_up: SetUp<'_>,
) -> Result<Notes> {
    let CheckedOut { owned, config, selection, leftovers, estimate } = checked_out;
    let record = &owned.record;
    let git = cx.git_for(lease).within(CHECKOUT_TIMEOUT);
    let mut notes = Notes {
        warnings: provision::init_submodules(cx, &git, record, owned.git_data.git_dir())?,
        ..Notes::default()
    };
    let (has, written) = leftovers.unzip();
    let provided =
        copy_included(cx, lease, &owned, &selection, has.unwrap_or_default(), written, &mut notes)?;
    include::set_provided(&cx.home, &record.id, &provided)?;
    crash::point("create.provided");
    let ran = run_setup(cx, lease, record, set_up);
    // Do this even after a failure, or a partial install would be saved as work.
    ran.and(record_installed(cx, &owned, provided.paths(), |_| false))?;
    notes.warnings.extend(missing_hooks(record, &config));
    if let Some(estimate) = estimate {
        request_spares(cx, &record.repository(), estimate);
    }
    Ok(notes)
}

/// Makes a restored tree ready again: copies the included files that it is `lacking`,
/// regardless of the current include file, and runs the setup script.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn make_ready_again(
    cx: &Context,
    lease: &Lease,
    lacking: &[Bytes],
    leftovers: SpareContents,
    set_up: SetUp<'_>,
) -> Result<Notes> {
    let owned = Owned::usable(cx.record(lease.id())?)?;
    let record = &owned.record;
    let mut notes = Notes::default();
    let mut provided = include::provided(&cx.home, &record.id)?;
    let is_lacking = |path: &[u8]| lacking.binary_search_by(|it| it[..].cmp(path)).is_ok();
    let is_inside = |path: &[u8]| ancestors(path).skip(1).any(is_lacking);
    // Select whole groups, and the missing parts of the others.
    let groups = provided.groups.iter().map(|group| &group.path);
    let parts = lacking.iter().filter(|path| provided.has(path) && !is_inside(path));
    let paths: Vec<_> = groups.filter(|path| is_inside(path)).chain(parts).cloned().collect();
    if !paths.is_empty() && record.source.is_dir() {
        let selection = include::select_paths(cx, &record.source, paths)?;
        // Files from the snapshot have their old times, and those from a spare may be older still.
        let created = Time { seconds: record.created_at.as_second(), nanos: 0 };
        let (mut has, written) = leftovers.unwrap_or((IncludedFiles::default(), created));
        has.prune(&selection.wanted, &owned.dir)?;
        let written = Some(written.min(created));
        let mut copied = copy_included(cx, lease, &owned, &selection, has, written, &mut notes)?;
        copied.groups.retain(|group| provided.group(&group.path).is_some());
        provided.update(copied);
        include::set_provided(&cx.home, &record.id, &provided)?;
    }
    run_setup(cx, lease, record, set_up)?;
    Ok(notes)
}

/// Copies what the tree lacks of `selection`, and adds the outcome to `notes`.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
fn copy_included(
    cx: &Context,
    lease: &Lease,
    owned: &Owned,
    selection: &Selection,
    has: IncludedFiles,
    written: Option<Time>,
    notes: &mut Notes,
) -> Result<IncludedFiles> {
    let lacking = selection.wanted.size().bytes.saturating_sub(has.size().bytes);
    let _claim = provision::claim_space_for(cx, &owned.record, lacking)?;
    let git = owned.checkout(&cx.git_for(lease)).git;
    let (mut provided, skipped) = include::copy_selection(
        selection,
        CopyTarget { dir: &owned.dir, git: &git, has, written },
    )?;
    if !provided.groups.is_empty() {
        let paths = format_paths(provided.groups.iter().map(|group| &group.path));
        notes.remarks.push(format!("copied {paths} from the source"));
    }
    if !selection.changed.is_empty() {
        let paths = format_paths(&selection.changed);
        notes.remarks.push(format!("{paths} changed in the source while the job was queued"));
    }
    notes.warnings.extend((!skipped.is_empty()).then(|| format_list("not copied:", &skipped)));
    notes.warnings.extend(relocate(&mut provided, owned, &owned.record.source));
    Ok(provided)
}

/// Rewrites the paths in a fork's included files that name the tree at `original`. Returns a
/// warning if some remain.
pub(crate) fn relocate_fork(
    home: &Home,
    fork: &TreeRecord,
    original: &Path,
) -> Result<Option<String>> {
    let owned = Owned::usable(fork.clone())?;
    let mut provided = include::provided(home, &fork.id)?;
    let warning = relocate(&mut provided, &owned, original);
    include::set_provided(home, &fork.id, &provided).map(|()| warning)
}

#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
fn run_setup(cx: &Context, lease: &Lease, record: &TreeRecord, set_up: SetUp<'_>) -> Result<()> {
    // A script's output size is unknown, so only check that the reserve is free.
    let _claim = provision::claim_space_for(cx, record, 0)?;
    set_up(lease, record)?;
    crash::point("create.set-up");
    Ok(())
}

/// Rewrites the paths in included files that name `from`. Returns a warning if some remain.
pub(crate) fn relocate(provided: &mut IncludedFiles, owned: &Owned, from: &Path) -> Option<String> {
    let left = include::relocate_copies(provided, &owned.dir, from, &owned.record.path);
    let heading = format!("these copies still lead to {}, so install them again:", from.display());
    (!left.is_empty()).then(|| format_list(&heading, &left))
}

/// Returns a warning if a relative `core.hooksPath` is missing from the tree, since git then
/// silently runs no hook.
fn missing_hooks(record: &TreeRecord, config: &Config) -> Option<String> {
    let directory =
        config.get("core.hookspath").filter(|directory| !directory.starts_with(b"~"))?;
    let is_missing = record.source.join(directory.as_path()).is_dir()
        && !record.path.join(directory.as_path()).is_dir();
    is_missing.then(|| {
        format!("the hooks directory {directory} is not in the tree, so git runs no hook there; add it to .worktreeinclude")
    })
}
