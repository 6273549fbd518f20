//! Making a checkout ready to work in: submodules, copies from the source, and the setup script.

use withy_git::Config;
use withy_os::Time;
use withy_store::TreeRecord;

use super::fill::Filled;
use super::{CHECKOUT_LIMIT, Created};
use crate::admit::Need;
use crate::error::listed;
use crate::owned::Owned;
use crate::provide::{Provisions, Recipient, Selection, ancestors};
use crate::{Lease, Result, Snapshot, Trees, crash};

/// Runs the repository's setup script in a tree, if there is one to run. The error code
/// `survivors` says that its processes may still be there.
pub type SetUp<'a> = &'a dyn Fn(&Lease, &TreeRecord) -> Result<()>;

impl Trees {
    pub(super) fn make_ready(
        &self,
        lease: &Lease,
        filled: Filled,
        set_up: SetUp<'_>,
    ) -> Result<Created> {
        let Filled { owned, config, selection, from_spare, weight, room } = filled;
        let record = &owned.record;
        drop(room);
        let git = self.git_for(lease).within(CHECKOUT_LIMIT);
        let mut created =
            Created { tree: record.clone(), remarks: Vec::new(), warnings: Vec::new() };
        created.warnings = self.init_submodules(&git, record, &owned.admin)?;
        let (has, written) = from_spare.unzip();
        let provided =
            self.provide(lease, &owned, selection, has.unwrap_or_default(), written, &mut created)?;
        self.set_provided(&record.id, &provided)?;
        crash::point("create.provided");
        self.set_up(lease, record, set_up)?;
        created.warnings.extend(missing_hooks(record, &config));
        if weight.is_some_and(|weight| written.is_some() || weight.is_slow()) {
            self.want_spares(&record.repository());
        }
        Ok(created)
    }

    /// Makes a restored tree ready again: copies what `snapshot` dropped of its provisions, whatever
    /// the include file says by now, and runs the setup script.
    pub(crate) fn make_ready_again(
        &self,
        lease: &Lease,
        snapshot: &Snapshot,
        set_up: SetUp<'_>,
    ) -> Result<Created> {
        let owned = Owned::usable(self.record(lease.id())?)?;
        let record = &owned.record;
        let mut created =
            Created { tree: record.clone(), remarks: Vec::new(), warnings: Vec::new() };
        let mut provided = self.provided(&record.id)?;
        let was_dropped = |path: &&withy_os::raw::Bytes| {
            ancestors(path).any(|up| snapshot.dropped.iter().any(|dropped| &dropped.path[..] == up))
        };
        let paths: Vec<_> = provided
            .bundles
            .iter()
            .map(|bundle| &bundle.path)
            .filter(was_dropped)
            .cloned()
            .collect();
        if !paths.is_empty() && record.source.is_dir() {
            let selection = self.select_paths(&record.source, paths)?;
            // The tracked files may have come from a spare, or from the snapshot with their old times.
            let written = Time { seconds: record.created_at.as_second(), nanos: 0 };
            provided.update(self.provide(
                lease,
                &owned,
                selection,
                Provisions::default(),
                Some(written),
                &mut created,
            )?);
            self.set_provided(&record.id, &provided)?;
        }
        self.set_up(lease, record, set_up)?;
        Ok(created)
    }

    /// Copies what the tree lacks of `selection`, and adds what came of that to `created`.
    fn provide(
        &self,
        lease: &Lease,
        owned: &Owned,
        selection: Selection,
        has: Provisions,
        written: Option<Time>,
        created: &mut Created,
    ) -> Result<Provisions> {
        let lacking = selection.wanted.weight().bytes.saturating_sub(has.weight().bytes);
        let _room =
            self.admit(need(&owned.record, &owned.record.path.with_file_name(""), lacking))?;
        let git = owned.checkout(&self.git_for(lease)).git;
        let (provided, skipped) =
            selection.deliver(Recipient { dir: &owned.dir, git: &git, has, written })?;
        if !provided.bundles.is_empty() {
            let paths =
                crate::checkout::some_of(provided.bundles.iter().map(|bundle| &bundle.path));
            created.remarks.push(format!("copied {paths} from the source"));
        }
        if !skipped.is_empty() {
            created.warnings.push(listed("not copied:", &skipped));
        }
        Ok(provided)
    }

    fn set_up(&self, lease: &Lease, record: &TreeRecord, set_up: SetUp<'_>) -> Result<()> {
        // Nobody knows what a script will write, so this holds it to the reserve alone.
        let _room = self.admit(need(record, &record.path.with_file_name(""), 0))?;
        set_up(lease, record)?;
        crash::point("create.set-up");
        Ok(())
    }
}

fn need<'a>(record: &'a TreeRecord, folder: &'a std::path::Path, bytes: u64) -> Need<'a> {
    Need { folder, repo: &record.repo, bytes }
}

/// Git runs no hook, and says nothing, if a relative `core.hooksPath` is not in the checkout.
fn missing_hooks(record: &TreeRecord, config: &Config) -> Option<String> {
    let folder = config.get("core.hookspath").filter(|folder| !folder.starts_with(b"~"))?;
    let is_missing = record.source.join(folder.as_path()).is_dir()
        && !record.path.join(folder.as_path()).is_dir();
    is_missing.then(|| {
        format!("the hooks folder {folder} is not in the tree, so git runs no hook there; add it to .worktreeinclude")
    })
}
