//! Saving the file copies and git objects needed to carry out or undo a landing.

use withy_git::{Git, TreeChange};
use withy_os::split_path;
use withy_store::{Id, TreeRecord};

use super::objects;
use super::plan::Plan;
use super::swap::{Side, Swap};
use super::target::Target;
use crate::{IoContext, Result, Trees, crash};

impl Trees {
    /// Saves both versions of the changed files, and the plan's objects. Returns a note if a filter
    /// failed.
    #[tracing::instrument(level = "debug", skip_all, fields(landing = %plan.id))]
    pub(super) fn save_both_sides(
        &self,
        record: &TreeRecord,
        target: &Target,
        plan: &Plan,
        changes: &[TreeChange],
    ) -> Result<Option<String>> {
        let swap = self.swap(record, plan, target);
        for place in [Side::Before, Side::After].map(|side| swap.side_dir(side)) {
            withy_os::create_private_dir(&place).at("create", &place)?;
        }
        let scratch = self.home.scratch()?;
        let git = target.git.with_index(&scratch.join("index"));
        git.read_tree(&plan.working.after)?;
        let written = changes.iter().filter(|change| change.after.is_some());
        let written: Vec<_> = written.map(|change| &change.path[..]).collect();
        let after = swap.side_dir(Side::After);
        let has_new_attributes =
            changes.iter().any(|change| split_path(&change.path).1 == b".gitattributes");
        let complaint = if has_new_attributes {
            git.export_by_attributes_of(&plan.working.after, &written, &after)?
        } else {
            git.export(&written, &after)?
        };
        swap.save_before(changes)?;

        objects::keep(&self.home, &git, record, plan)?;
        crash::point("apply.prepared");
        Ok(complaint.map(|words| format!("files were written without their filter: {words}")))
    }

    /// Returns the landings of a tree, oldest first, after restoring any of their objects that git
    /// pruned.
    pub(super) fn landings(&self, git: &Git, record: &TreeRecord) -> Result<Vec<Plan>> {
        let landings = self.store.landings(&record.id)?;
        objects::restore(&self.home, git, record, &landings).map(|()| landings)
    }

    /// Deletes what was saved for landings that were never recorded.
    pub(super) fn release_unrecorded(
        &self,
        git: &Git,
        record: &TreeRecord,
        on_record: &[Plan],
    ) -> Result<()> {
        let Ok(directories) = self.home.data(&record.id).join("landings").read_dir() else {
            return Ok(());
        };
        let ids = directories.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        ids.filter(|id| on_record.iter().all(|plan| plan.id != *id))
            .try_for_each(|id| self.release_landing(git, record, &id))
    }

    pub(super) fn swap<'a>(
        &self,
        record: &TreeRecord,
        plan: &'a Plan,
        target: &'a Target,
    ) -> Swap<'a> {
        Swap::new(
            objects::directory(&self.home, record, &plan.id),
            &plan.id,
            &plan.paths,
            &target.dir,
        )
    }

    /// Deletes the copies, objects and refs of a landing.
    #[tracing::instrument(level = "debug", skip_all, fields(%landing))]
    pub(super) fn release_landing(
        &self,
        git: &Git,
        record: &TreeRecord,
        landing: &Id,
    ) -> Result<()> {
        git.uncancellable().unpin(&objects::pins(record, landing))?;
        let directory = objects::directory(&self.home, record, landing);
        match std::fs::remove_dir_all(&directory) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            other => other.at("remove", &directory),
        }
    }
}
