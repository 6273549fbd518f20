//! Protecting the source during a turn: with the fence, and by watching what the fence cannot
//! cover.

use jiff::{SignedDuration, Timestamp};
use withy_agents::Access;
use withy_os::{Environment, Fence, LogFailure};
use withy_store::TreeRecord;
use withy_trees::{Code, Error, Lease, Result, concurrently};

use super::Runner;
use super::kind::TurnRules;
use crate::model::JobKind;
use crate::state::authority::ancestors;

/// A successful probe of the fence is reused for this long, since it costs a tenth of a short job.
const PROBE_VALID_FOR: SignedDuration = SignedDuration::from_secs(5);

const CANNOT_NEST: &str = "macOS cannot nest sandboxes, so Codex keeps only its own";

impl Runner<'_> {
    /// Starts to watch the source, and returns the fence for this turn, if it has one.
    #[tracing::instrument(level = "debug", skip_all)]
    pub(super) fn guard(
        &mut self,
        lease: &Lease,
        tree: &TreeRecord,
        environment: &Environment,
    ) -> Result<Option<Fence>> {
        let trees = &self.cx.trees;
        let is_read_only = self.spec.access == Access::Read;
        let above: Vec<_> = ancestors(self.cx, self.id)
            .filter_map(|id| trees.record(&id).or_warn("cannot read a parent job's tree"))
            .collect();
        let wants_fence = self.spec.is_fenced || self.cx.config.fence.required;
        let fence = wants_fence.then(|| trees.fence(tree, &above, !is_read_only)).transpose()?;
        let mut watch = trees.watch(lease)?;
        let was_probed = self.was_fence_probed()? && Fence::is_installed(environment);
        let would_nest = !Fence::NESTS && self.spec.order.has_sandbox(self.spec.access);
        let (probed, begun) = match fence {
            Some(_) if would_nest => (Some(Err(CANNOT_NEST.into())), watch.begin()),
            Some(fence) if !was_probed => {
                concurrently(|| Some(fence.probe(environment).map(|()| fence)), || watch.begin())
            }
            fence => (fence.map(Ok), watch.begin()),
        };
        let rules = TurnRules::of(&self.spec);
        let is_fenced = matches!(probed, Some(Ok(_)));
        if is_fenced && !was_probed {
            // If this fails, the next job just probes again.
            trees
                .store()
                .record_fence_probe(self.id)
                .or_debug("cannot record that the fence works");
        }
        if let Err(error) = begun.and_then(|()| {
            if is_fenced || !rules.watches_source_files { Ok(()) } else { watch.include_files() }
        }) {
            self.report.notes.push(format!("the source was not watched: {error}"));
        }
        self.watch = Some(watch);

        // Nothing else would restrict a plain command to read access.
        let is_required = self.cx.config.fence.required
            || (is_read_only && matches!(self.spec.order, JobKind::Command { .. }));
        match probed.transpose() {
            Ok(fence) => Ok(fence),
            Err(why) if is_required => {
                Err(Error::failed(Code::NoFence, format!("the job needs the fence, and {why}"))
                    .hint(if would_nest {
                        "do without `[fence] required`"
                    } else {
                        Fence::SETUP_HINT
                    }))
            }
            Err(why) => {
                let note = format!("no fence keeps this job out of {}: {why}", rules.fenced_off);
                self.logs.say(&note);
                self.report.notes.push(note);
                Ok(None)
            }
        }
    }

    /// Whether this convoy has recently found the fence to work. If it has stopped working since,
    /// the job fails with bubblewrap's own message, and its program never starts.
    fn was_fence_probed(&self) -> Result<bool> {
        let last = self.cx.store().last_fence_probe(self.id)?;
        Ok(last.is_some_and(|last| Timestamp::now().duration_since(last).abs() < PROBE_VALID_FOR))
    }
}
