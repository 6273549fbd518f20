//! A backup of the source's git directory, for the time that a direct job or its check runs.
//!
//! Such a job works on the real repository, on which its snapshots depend too. Afterwards the
//! repository is compared with the backup, and a difference is one of two kinds:
//!
//! - *Damage* is what nobody means to do: lost objects or reflog entries, a missing HEAD, another
//!   repository in its place. It is repaired at once.
//! - A *loss* may be the task, or the user's own doing: a deleted branch, a dropped stash entry, an
//!   edit of the config. It is named, and the backup is kept so that an undo can reverse it.
//!
//! The backup is itself a git directory, with Withy's own files in one subdirectory. Every step
//! after the job can be interrupted and repeated.

mod checkouts;
mod copy;
mod listing;
mod losses;
mod objects;
mod record;
mod refs;
mod repair;
mod repository;
mod source;

use std::path::{Path, PathBuf};

use withy_git::Git;
use withy_os::raw::Bytes;
use withy_store::{EventKind, Id, TreeRecord};

use crate::base::{Context, Error, Flag, Home, Result, Verb, crash, files, format_list};
use crate::inspect::direct::turn_log;
pub(crate) use copy::{Contents, size_over_budget, sweep_copies};
pub(crate) use losses::Direction;
use losses::TreeBranches;
pub(crate) use record::Purpose;
use record::Record;
use repository::Repository;

/// A backup that does not count yet, because the journal has no intent that would end it.
#[must_use]
pub(crate) struct Draft {
    directory: PathBuf,
    record: Record,
}

impl Draft {
    /// Makes the backup count. From now on only [`finish`] deletes it.
    pub(crate) fn commit(self) -> Result<()> {
        self.record.write(&self.directory)?;
        crash::point("direct.backup-recorded");
        Ok(())
    }
}

/// Backs up the repository of `tree`, just after its source was saved as `snapshot`.
#[tracing::instrument(name = "back_up_repository", level = "debug", skip_all, fields(tree = %tree.id))]
pub(crate) fn make(
    cx: &Context,
    tree: &TreeRecord,
    git: &Git,
    (snapshot, purpose): (&Id, Purpose),
    contents: Contents,
) -> Result<Draft> {
    let directory = directory(&cx.home, tree);
    files::remove_dir_all(&directory)?;
    let make = || {
        // The refs come first, so that the objects of each are copied.
        let mut record = Record::new(&cx.store, tree, git, snapshot, purpose)?;
        record.linked = copy::copy_repository(cx, &tree.repo, &directory, contents, git.cancel())?;
        source::save(tree, &directory)?;
        Ok(record)
    };
    let record = make().or_else(|error: Error| {
        files::remove_dir_all(&directory)?;
        Err(error.during("the repository could not be backed up"))
    })?;
    crash::point("direct.backed-up");
    Ok(Draft { directory, record })
}

/// Returns the files of the repository that share their content with the backup, and which a job
/// must therefore not write to.
pub(super) fn linked_files(home: &Home, tree: &TreeRecord) -> Result<Vec<PathBuf>> {
    let linked = Record::read(&directory(home, tree))?.into_iter().flat_map(|it| it.linked);
    Ok(linked.map(|path| tree.repo.join(path.as_path())).collect())
}

/// Repairs the repository from its backup, if it has one, and returns notes for the user. The backup
/// is deleted, unless it has something that the repository has lost.
#[tracing::instrument(name = "repair_repository", level = "debug", skip_all, fields(tree = %tree.id))]
pub(crate) fn finish(cx: &Context, tree: &TreeRecord, git: &Git) -> Result<Vec<String>> {
    let directory = directory(&cx.home, tree);
    let Some(mut record) = Record::read(&directory)? else {
        return files::remove_dir_all(&directory).map(|()| Vec::new());
    };
    if source::has_moved(tree, &directory)? {
        return Ok(Vec::new());
    }
    let mut repairs = Vec::from_iter(source::put_back(tree, &directory)?);
    let mut changes = Vec::new();
    let tree_branches = TreeBranches::find(&cx.store, tree, &record.trees)?;
    for position in 0..record.repositories.len() {
        let path = record.repositories[position].path.clone();
        let repository = Repository::open(&directory, &tree.repo, &path, git)?;
        let repaired = repair::repair(cx, tree, &repository, &mut record, position)?;
        crash::point("direct.repaired");
        let saved = &mut record.repositories[position];
        let (losses, others) = losses::find(tree, &repository, saved, &tree_branches)?;
        let lines = losses.iter().map(ToString::to_string).chain(others);
        changes.extend(lines.map(|line| label(&path, line)));
        repairs.extend(repaired.into_iter().map(|line| label(&path, line)));
        saved.losses = losses;
    }

    let kept = kept_directory(&cx.home, tree, &record.snapshot);
    let has_losses = record.repositories.iter().any(|saved| !saved.losses.is_empty());
    let mut notes = Vec::new();
    if !repairs.is_empty() {
        let heading = format!("{} was damaged, and has been put back", tree.repo.display());
        notes.push(format_list(&heading, repairs));
    }
    if !changes.is_empty() {
        notes.push(format_list("the repository has changed", changes));
    }
    if has_losses {
        notes.push(how_to_reverse(tree, record.purpose, &kept));
    }
    if record.replacements > 0 {
        let displaced = record::own_directory(&kept);
        notes.push(format!("what had taken the repository's place is in {}", displaced.display()));
    }
    // After a crash, nobody reads the notes.
    for note in &notes {
        cx.store.add_event(&tree.id, EventKind::Repaired, note)?;
    }
    if has_losses || record.replacements > 0 {
        record.write(&directory)?;
        files::rename(&directory, &kept)?;
    } else {
        Record::remove(&directory)?;
        crash::point("direct.backup-ended");
        files::remove_dir_all(&directory)?;
    }
    Ok(notes)
}

/// Reverses the losses of the turn that began with `snapshot`, or repeats them. The branch `except`
/// is left to the caller. Returns notes for the user.
pub(crate) fn reverse(
    home: &Home,
    tree: &TreeRecord,
    git: &Git,
    snapshot: &Id,
    (direction, except): (Direction, Option<&Bytes>),
) -> Result<Vec<String>> {
    let kept = kept_directory(home, tree, snapshot);
    let Some(record) = Record::read(&kept)? else { return Ok(Vec::new()) };
    let mut done = Vec::new();
    let mut left = Vec::new();
    for saved in record.repositories.iter().filter(|saved| !saved.losses.is_empty()) {
        let except = except.filter(|_| saved.path.is_empty());
        if !files::exists(&tree.repo.join(saved.path.as_path()).join("HEAD"))? {
            left.extend(saved.losses.iter().map(|loss| label(&saved.path, loss)));
            continue;
        }
        let repository = Repository::open(&kept, &tree.repo, &saved.path, git)?;
        for (loss, is_done) in losses::reverse(&repository, saved, direction, except)? {
            if is_done { &mut done } else { &mut left }.push(label(&saved.path, loss));
        }
    }
    let heading = match direction {
        Direction::Undo => "also undone in the repository",
        Direction::Redo => "also applied again in the repository",
    };
    let other = format!("left as it is now; {} has the repository as it was", kept.display());
    let lists = [(heading, done), (&other, left)].into_iter().filter(|(_, list)| !list.is_empty());
    Ok(lists.map(|(heading, list)| format_list(heading, list)).collect())
}

fn how_to_reverse(tree: &TreeRecord, purpose: Purpose, kept: &Path) -> String {
    let kept = kept.to_string_lossy();
    match purpose {
        Purpose::Turn => {
            let undo = Verb::Apply.on(tree.handle()).with(Flag::Undo);
            format!("{undo} brings back what was lost; {kept} is the repository as it was")
        }
        Purpose::Check => {
            let quoted = shlex::try_quote(&kept).unwrap_or_default();
            format!("`git fetch {quoted} REF:REF` brings a ref back from the repository as it was")
        }
    }
}

/// Says which submodule's repository `line` is about, if any.
fn label(repository: &Bytes, line: impl std::fmt::Display) -> String {
    if repository.is_empty() { line.to_string() } else { format!("in {repository}, {line}") }
}

fn directory(home: &Home, tree: &TreeRecord) -> PathBuf {
    turn_log::directory(home, &tree.id).join("git")
}

/// Returns where a backup stays for as long as the job's snapshots.
fn kept_directory(home: &Home, tree: &TreeRecord, snapshot: &Id) -> PathBuf {
    turn_log::directory(home, &tree.id).join(format!("git-{snapshot}"))
}
