//! Reviewing a tree's work in parts, and after its removal.

use rayon::prelude::*;
use withy_git::FileStat;
use withy_os::LogFailure;
use withy_os::raw::Bytes;
use withy_store::TreeRecord;

use super::Trees;
use crate::base::Result;
use crate::inspect::Diff;
use crate::ops::review::{self, Elsewhere, Span, TurnContent};

impl Trees {
    /// Returns what a tree has changed in `span`, even if it has been removed.
    pub fn review(&self, tree: &TreeRecord, span: &Span, elsewhere: Elsewhere<'_>) -> Result<Diff> {
        review::review(&self.cx, tree, span, elsewhere)
    }

    /// Leaves the files out of a tree's `diff` that `paths` do not select.
    pub fn narrow(&self, tree: &TreeRecord, diff: &mut Diff, paths: &[Bytes]) -> Result<()> {
        diff.narrow(&self.cx.home, tree, paths)
    }

    /// Returns the size of the work that each of `trees` had when it was removed, if it was.
    pub fn stats_of_removed(&self, trees: &[TreeRecord]) -> Vec<Option<Vec<FileStat>>> {
        let (home, git) = (&self.cx.home, &self.cx.git);
        let stat = |tree| review::stat_of_removed(home, git, tree);
        if trees.iter().filter(|tree| tree.state.is_gone()).count() < 2 {
            return trees.iter().map(stat).collect();
        }
        trees.par_iter().map(stat).collect()
    }

    /// Records the content with which the turn `number` starts. A turn goes ahead without that.
    pub fn record_turn_start(&self, tree: &TreeRecord, number: u32, content: TurnContent<'_>) {
        review::record_turn_start(&self.cx, tree, number, content)
            .or_warn("cannot record the start of a turn");
    }

    /// Records the content with which the turn `number` has ended.
    pub fn record_turn_end(&self, tree: &TreeRecord, number: u32, content: TurnContent<'_>) {
        review::record_turn_end(&self.cx, tree, number, content)
            .or_warn("cannot record the end of a turn");
    }
}
