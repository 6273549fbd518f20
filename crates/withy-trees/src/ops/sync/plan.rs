//! Planning a sync. Nothing here changes the tree.

use std::collections::HashSet;

use withy_git::{Git, Head, Identity, Merge, Oid, Stage, TreeChange};
use withy_store::{Id, TreeRecord};

use super::incoming::Incoming;
use super::intent::SyncIntent;
use crate::base::{Code, Error, Home, IoContext, Result};
use crate::inspect;
use crate::ops::checkpoint::{MESSAGE, head_move_blocker, staged_loss};
use crate::ops::landing::obstacles::{self, WriteTo};
use crate::ops::landing::{History, LockedCheckout, Onto, Plan, Step};
use crate::tree::{self, Base, BaseState, Conflict, OpenMerge, Owned, Resolution};

/// The current state of the tree.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct TreeContents {
    pub(super) head: Head,
    index: Oid,
    pub(super) working: Oid,
    /// What committing its uncommitted work would destroy, if anything.
    loss: Option<String>,
}

pub(super) struct SyncPlan {
    pub(super) sync: SyncIntent,
    /// The changes to the files on disk.
    pub(super) changes: Vec<TreeChange>,
    pub(super) notes: Vec<String>,
}

/// The inputs of the merge.
struct SyncPlanner<'a> {
    git: &'a Git,
    local: &'a TreeContents,
    tip: &'a Oid,
    /// The commit that is merged in, which becomes the base, and its files.
    base: Oid,
    theirs: Oid,
    /// The files that both sides have from their common history, without and with the applied work.
    shared: Oid,
    landed: Oid,
    message: String,
    identity: Identity,
}

/// The state of the tree after the sync.
struct Outcome {
    head: Oid,
    index: Oid,
    working: Oid,
    /// Set if the merge stays open.
    stages: Option<Vec<Stage>>,
}

/// What a sync does if the tree's work conflicts with what it merges.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnConflict {
    Refuse,
    /// Leave the merge open, with markers in the files.
    Mark,
}

pub(super) fn tree_contents(
    home: &Home,
    owned: &Owned,
    locked: &LockedCheckout,
) -> Result<TreeContents> {
    let inspection = locked.checkout().inspect(home)?;
    if let Some(reason) = head_move_blocker(owned, &locked.git, &inspection)? {
        return Err(Error::refused(Code::TreeBusy, reason)
            .hint(format!("resolve that in {}", owned.record.path.display())));
    }
    let index = inspection.git.write_tree()?;
    inspect::stage_work(&inspection, home, &owned.record, &inspection.git)?;
    let working = inspection.git.write_tree()?;
    let loss = staged_loss(&inspection);
    Ok(TreeContents { head: inspection.status.head, index, working, loss })
}

/// Plans a sync. Returns `None` if `head` has nothing that the tree's base lacks.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(super) fn plan_sync(
    home: &Home,
    record: &TreeRecord,
    locked: &LockedCheckout,
    local: &TreeContents,
    landings: &[Plan],
    head: &Onto,
    on_conflict: OnConflict,
) -> Result<Option<SyncPlan>> {
    let git = &locked.git;
    let tip = local.head.commit.as_ref();
    let tip = tip.ok_or_else(|| Error::refused(Code::NoCommits, "its HEAD has no commit"))?;
    let base = Base::read(git, &record.base)?;

    let source = &head.head;
    let history = History { home, git, record, base, tip: Some(tip), landings, source };
    let Some(Incoming { theirs, shared, landed, note }) = Incoming::find(&history, tip, head)?
    else {
        return Ok(None);
    };
    let landed = history.past_hook_edits(&landed, &theirs, &local.working)?;
    let base = Base::commit_for(git, &head.commit, &theirs)?;
    let message = merge_message(&head.label, &head.commit);
    let identity = tree::identity(git)?;
    let planner = SyncPlanner { git, local, tip, base, theirs, shared, landed, message, identity };
    let outcome = planner.merge(record, &head.label, on_conflict)?;
    planner.into_plan(record, locked, outcome, Vec::from_iter(note)).map(Some)
}

/// Returns the message of a sync's merge. It names no tree, as a name may be made from a prompt.
fn merge_message(label: &str, commit: &Oid) -> String {
    if label.contains("withy/") || label.starts_with("withy-") || label == commit.short() {
        format!("Merge commit '{}'", commit.short())
    } else {
        format!("Merge branch '{label}'")
    }
}

impl TreeContents {
    /// Plans the change to a given `base`, `head` and `files`. The files are staged too, so that
    /// none is hidden by an ignore rule that exists only on this machine.
    pub(super) fn plan_for(
        &self,
        record: &TreeRecord,
        locked: &LockedCheckout,
        base: &Oid,
        head: &Oid,
        files: Oid,
    ) -> Result<SyncPlan> {
        let planner = SyncPlanner {
            git: &locked.git,
            local: self,
            tip: head,
            base: base.clone(),
            theirs: files.clone(),
            shared: self.working.clone(),
            landed: self.working.clone(),
            message: String::new(),
            identity: Identity::withy(),
        };
        let outcome =
            Outcome { head: head.clone(), index: files.clone(), working: files, stages: None };
        planner.into_plan(record, locked, outcome, Vec::new())
    }
}

impl SyncPlanner<'_> {
    fn merge(&self, record: &TreeRecord, label: &str, on_conflict: OnConflict) -> Result<Outcome> {
        let (working, stages) =
            match self.git.merge_trees(&self.landed, &self.local.working, &self.theirs)? {
                Merge::Clean(working) => (working, None),
                Merge::Conflicts(paths) if on_conflict == OnConflict::Refuse => {
                    return Err(Error::refused(
                        Code::Conflict,
                        format!("its work conflicts with {label} in"),
                    )
                    .listing(paths));
                }
                Merge::Conflicts(_) => self.mark(record).map(|(files, all)| (files, Some(all)))?,
            };
        if stages.is_none()
            && let Some((committed, index)) = self.merge_layers(&working)?
        {
            return Ok(Outcome {
                head: self.commit(&committed, self.tip)?,
                index,
                working,
                stages,
            });
        }
        // With all of the work in a commit, not even `git merge --abort` loses any of it.
        let saved = self.save()?;
        let head = if stages.is_some() { saved } else { self.commit(&working, &saved)? };
        Ok(Outcome { head, index: working.clone(), working, stages })
    }

    /// Merges HEAD and the index separately, so that uncommitted work can stay uncommitted.
    /// `working` is the merge of the working files.
    fn merge_layers(&self, working: &Oid) -> Result<Option<(Oid, Oid)>> {
        let merge = |files: &Oid| {
            if *files == self.local.working {
                Ok(Merge::Clean(working.clone()))
            } else {
                self.git.merge_trees(&self.shared, files, &self.theirs)
            }
        };
        Ok(match (merge(&self.git.tree_of(self.tip)?)?, merge(&self.local.index)?) {
            (Merge::Clean(committed), Merge::Clean(index)) => Some((committed, index)),
            _ => None,
        })
    }

    /// Merges with conflict markers, whose labels start with [`MARKER_LABEL`].
    ///
    /// [`MARKER_LABEL`]: crate::tree::MARKER_LABEL
    fn mark(&self, record: &TreeRecord) -> Result<(Oid, Vec<Stage>)> {
        let root = self.git.internal_commit(&self.landed, &[])?;
        let side = |name: &str, files: &Oid| -> Result<String> {
            let name = format!("refs/withy/trees/{}/{name}", record.id);
            self.git.pin(&name, &self.git.internal_commit(files, &[&root])?)?;
            Ok(name)
        };
        let ours = side("work", &self.local.working)?;
        let theirs = side("source", &self.theirs)?;
        let merged = self.git.merge_with_markers(&ours, &theirs);
        // The refs serve only as labels.
        [ours, theirs].iter().try_for_each(|name| self.git.uncancellable().drop_pin(name))?;
        Ok(merged?)
    }

    /// Returns a commit with the tree's history and all of its work.
    fn save(&self) -> Result<Oid> {
        if let Some(loss) = &self.local.loss {
            let message = format!("its work must be committed for this merge, but {loss}");
            return Err(
                Error::refused(Code::TreeBusy, message).hint("commit or unstage that first")
            );
        }
        let git = self.git;
        let working = &self.local.working;
        if git.tree_of(self.tip)? == *working {
            return Ok(self.tip.clone());
        }
        Ok(git.commit_tree(working, &[self.tip], MESSAGE, &self.identity)?)
    }

    /// Returns a commit of `files` that descends from `ours` and the new base, reusing either if
    /// possible.
    fn commit(&self, files: &Oid, ours: &Oid) -> Result<Oid> {
        let git = self.git;
        for (commit, other) in [(ours, &self.base), (&self.base, ours)] {
            if git.is_ancestor(other, commit)? && git.tree_of(commit)? == *files {
                return Ok(commit.clone());
            }
        }
        Ok(git.commit_tree(files, &[ours, &self.base], &self.message, &self.identity)?)
    }

    fn into_plan(
        self,
        record: &TreeRecord,
        locked: &LockedCheckout,
        Outcome { head, index, working, stages }: Outcome,
        notes: Vec<String>,
    ) -> Result<SyncPlan> {
        let conflicts = stages.as_deref().map(Conflict::all);
        // Outside a sparse checkout only the index changes, unless there is a conflict to resolve.
        let mut sparse = HashSet::new();
        for entry in self.git.hidden_entries()? {
            if locked.dir.stat_path(&entry.path).at("read", entry.path.as_path())?.is_none() {
                sparse.insert(entry.path);
            }
        }
        conflicts.iter().flatten().for_each(|conflict| _ = sparse.remove(&conflict.path));
        let mut changes = self.git.changes(&self.local.working, &working)?;
        changes.retain(|change| !sparse.contains(&change.path));

        let plan = Plan {
            id: Id::random().cannot("make an id")?,
            base: self.landed,
            result: self.theirs,
            is_partial: false,
            tree_base: None,
            origin: None,
            head: self.local.head.clone(),
            working: Step { before: self.local.working.clone(), after: working },
            index: Step { before: self.local.index.clone(), after: index },
            paths: obstacles::check(record, WriteTo::Tree(&self.base), &locked.dir, &changes)?,
            commit: None,
            land: None,
        };
        let merge = conflicts.map(|conflicts| OpenMerge {
            former_base: record.base.clone(),
            message: self.message,
            conflicts,
            resolution: Resolution::default(),
        });
        let base_state = BaseState { base: self.base, merge };
        let stages = stages.unwrap_or_default();
        let sync = SyncIntent { plan, head, base_state, stages, is_decided: false };
        Ok(SyncPlan { sync, changes, notes })
    }
}
