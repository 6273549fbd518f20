//! Putting a tree's work on top of what comes before it.

use withy_git::{Git, Head, Merge, Oid};
use withy_store::{Id, JobStatus, TreeRecord};
use withy_trees::{BranchTip, Code, Draft, Error, Flag, Lease, Result, Verb, Work, hint};

use super::rejection::Rejection;
use crate::check::gate;
use crate::context::Context;
use crate::model::{LandCheck, LandPlan, Member, Queue};
use crate::state::check::current_check;
use crate::state::lease::lease_without_survivors;
use crate::work::message::{Share, message_of_change};

/// A tree in a queue, which nobody else can change meanwhile.
pub(super) struct Candidate<'a> {
    pub(super) member: &'a Member,
    pub(super) tree: TreeRecord,
    pub(super) lease: Lease,
}

/// A tree's work, as the commits that it is to become.
#[derive(Debug, Clone)]
pub(super) struct Series {
    pub(super) work: Work,
    /// Each with its message.
    pub(super) drafts: Vec<(Draft, String)>,
    pub(super) notes: Vec<String>,
}

/// A commit that has landed or is about to, and the checks of the trees in it.
#[derive(Debug, Clone)]
pub(super) struct Stack {
    pub(super) tip: Oid,
    /// The trees that are in it since the round began.
    pub(super) trees: Vec<Id>,
    pub(super) checks: Vec<LandCheck>,
}

impl<'a> Candidate<'a> {
    /// Leases the tree of `member`, if its work is fit to land.
    pub(super) fn admit(cx: &Context, plan: &LandPlan, member: &'a Member) -> Result<Self> {
        let lease = lease_without_survivors(cx, &cx.trees.record(&member.tree)?)?;
        let tree = cx.trees.record(&member.tree)?;
        cx.trees.require_present(&tree)?;
        if !plan.anyway {
            require_success(cx, &tree)?;
            // A failure of the check that is about to run again is decided by that.
            let mut last = current_check(cx, &tree)?;
            last.take_if(|last| {
                member.check.as_ref().is_some_and(|it| it.plan.command == last.command)
            });
            gate::require_no_failure(cx, &tree, last.as_ref())?;
        }
        Ok(Self { member, tree, lease })
    }

    /// Refuses a tree that has been given another target while it waited.
    pub(super) fn still_for(self, target: &str) -> Result<Self> {
        match self.tree.target.as_deref().filter(|&now| now != target) {
            None => Ok(self),
            Some(now) => Err(Error::refused(
                Code::NoTarget,
                format!("its target is {now} by now, and not {target}"),
            )
            .hint(hint![
                "run ",
                Verb::Land.on(self.tree.handle()),
                " to land it there"
            ])),
        }
    }

    /// Captures the work that `target` lacks.
    pub(super) fn series(
        &self,
        cx: &Context,
        plan: &LandPlan,
        target: &BranchTip,
    ) -> Result<Series> {
        let branch = Some(target.reference.as_bytes().into());
        let work =
            cx.trees.work(&self.lease, &Head { branch, commit: Some(target.commit.clone()) })?;
        require_no_submodules(&source_git(cx, &self.tree), &work)?;
        let drafts = if plan.keep_commits {
            cx.trees.drafts(&self.tree, &work)?
        } else {
            vec![Draft::whole(&work)]
        };
        let share = if drafts.len() > 1 { Share::Uncommitted } else { Share::Whole };
        let with_message = |draft: Draft| {
            let given = draft.message.clone().or(self.member.message.clone());
            let default = || message_of_change(cx, &self.tree, share, &draft.from, &draft.to);
            let message = given.map_or_else(default, Ok)?;
            Ok((draft, message))
        };
        let drafts = drafts.into_iter().filter(|draft| draft.from != draft.to).map(with_message);
        let drafts: Vec<_> = drafts.collect::<Result<_>>()?;
        let mut notes = work.notes.clone();
        let has_own_messages = drafts.iter().all(|(draft, _)| draft.message.is_some());
        if self.member.message.is_some() && has_own_messages && !drafts.is_empty() {
            notes.push("your message is not used, since its commits keep their own".into());
        }
        Ok(Series { work, drafts, notes })
    }
}

impl Series {
    /// Returns the git tree `files` with all of this work.
    pub(super) fn on(&self, git: &Git, files: &Oid) -> Result<Oid, Rejection> {
        merge(git, &self.work.from, &self.work.to, files)
    }
}

impl Stack {
    pub(super) fn new(tip: Oid, checks: &[LandCheck]) -> Self {
        Self { tip, trees: Vec::new(), checks: checks.into() }
    }

    /// Rejects a member whose work was made on top of work that this lacks.
    pub(super) fn require_base_of(&self, cx: &Context, member: &Member) -> Result<(), Rejection> {
        let Some(id) = member.builds_on.as_ref().filter(|&id| !self.trees.contains(id)) else {
            return Ok(());
        };
        let below = cx.trees.record(id)?;
        if cx.trees.has_landing(&below)? || cx.trees.has_landed(&below)? {
            return Ok(());
        }
        Err(Rejection::BuildsOn(below.into()))
    }

    pub(super) fn add(&mut self, member: &Member) {
        self.trees.push(member.tree.clone());
        self.add_check_of(member);
    }

    /// Adds the check of `member`. From here on, each commit has to pass that too.
    fn add_check_of(&mut self, member: &Member) {
        if let Some(check) = &member.check
            && self.checks.iter().all(|known| known.key() != check.key())
        {
            self.checks.push(check.clone());
        }
    }

    /// Returns the checks for a commit of `member` on top of this: those that it must pass, and those
    /// of later members, which it must not break. If it has none of the first kind, all count as such.
    pub(super) fn checks_for(
        &self,
        member: &Member,
        queue: &Queue,
    ) -> (Vec<LandCheck>, Vec<LandCheck>) {
        let mut all = self.clone();
        all.add_check_of(member);
        let own = all.checks.len();
        queue.members.iter().for_each(|other| all.add_check_of(other));
        let later = if own == 0 { Vec::new() } else { all.checks.split_off(own) };
        (all.checks, later)
    }
}

/// Returns the git tree `files` with the change between `from` and `to`.
pub(super) fn merge(git: &Git, from: &Oid, to: &Oid, files: &Oid) -> Result<Oid, Rejection> {
    match git.merge_trees(from, files, to)? {
        Merge::Clean(merged) => Ok(merged),
        Merge::Conflicts(paths) => Err(Rejection::Conflict(paths)),
    }
}

/// Runs in the source, whose attributes say how files are merged.
pub(super) fn source_git(cx: &Context, tree: &TreeRecord) -> Git {
    cx.trees.git().in_dir(&tree.source)
}

fn require_success(cx: &Context, tree: &TreeRecord) -> Result<()> {
    match cx.job(&tree.id)?.map(|job| job.status) {
        None | Some(JobStatus::Succeeded) => Ok(()),
        Some(status) => Err(Error::refused(
            Code::Incomplete,
            format!("its status is `{}`, so its work may be partial", status.as_str()),
        )
        .hint(hint![
            "see why with ",
            Verb::Show.on(tree.handle()),
            ", or take the work as it is with ",
            Flag::Anyway
        ])),
    }
}

/// The commits of a submodule may exist only in the tree, and would be lost with it.
fn require_no_submodules(git: &Git, work: &Work) -> Result<()> {
    let mut changes = git.changes(&work.from, &work.to)?;
    changes.retain(|change| change.before.iter().chain(&change.after).any(|it| it.is_submodule()));
    if changes.is_empty() {
        return Ok(());
    }
    Err(Error::refused(Code::Submodule, "it adds, moves or removes submodules")
        .listing(changes.iter().map(|change| &change.path))
        .hint("push the submodules' commits from the tree, then merge its branch with git"))
}
