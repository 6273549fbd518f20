//! Making sure that nobody is working in a tree.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use withy_os::{FileLock, Process, Sharing};
use withy_store::TreeRecord;

use crate::lease::visit_lock;
use crate::owned::Owned;
use crate::trash::Trash;
use crate::{Action, Code, Error, IoContext, RemoveOptions, Result, Trees, Verb, crash};

/// How long to wait for short-lived processes, such as the git of `withy ls` or of a shell prompt.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A tree that no other process is using, and that `exec` cannot enter while this exists.
pub(crate) struct UnusedTree {
    pub(crate) owned: Owned,
    pub(crate) trash: Trash,
    _no_visitors: FileLock,
}

impl Trees {
    /// Proves that a tree is Withy's, and that nobody is working in it.
    pub(crate) fn ensure_unused(&self, record: TreeRecord) -> Result<UnusedTree> {
        self.ensure_unused_with(record, &RemoveOptions::default())
    }

    #[tracing::instrument(name = "ensure_unused", level = "debug", skip_all, fields(tree = %record.id))]
    pub(super) fn ensure_unused_with(
        &self,
        record: TreeRecord,
        options: &RemoveOptions<'_>,
    ) -> Result<UnusedTree> {
        let owned = Owned::removable(record)?;
        self.require_no_dependants(&owned.record.path, &owned.admin)?;
        let no_visitors = self.home.try_lock(&visit_lock(&owned.record.id), Sharing::Exclusive)?;
        let exempt = withy_os::self_and_ancestors().cannot("read the process table")?;
        let occupants = if options.even_if_in_use {
            Vec::new()
        } else {
            wait_for_processes_to_exit(&owned.record.path, &exempt)?
        };
        let in_use = |message: String| {
            Error::refused(Code::InUse, message)
                .hint("end them, or leave the directory, and try again")
        };
        if !occupants.is_empty() {
            return Err(in_use("other processes are working in it".into()).listing(occupants));
        }
        let Some(no_visitors) = no_visitors else {
            return Err(in_use(format!("{} is running in it", Action::from(Verb::Exec))));
        };
        Ok(UnusedTree { trash: Trash::new(&owned, exempt)?, owned, _no_visitors: no_visitors })
    }

    /// Refuses to remove a tree that holds the commits of other trees: those created from a
    /// repository inside it, or from a submodule, whose git data is in its `admin` directory.
    fn require_no_dependants(&self, path: &Path, admin: &Path) -> Result<()> {
        let mut trees = self.store.live_trees_of_repos_in(path)?;
        trees.extend(self.store.live_trees_of_repos_in(admin)?);
        trees.retain(|tree| !tree.is_direct());
        if trees.is_empty() {
            return Ok(());
        }
        Err(Error::refused(Code::Nested, "it holds the repository of other trees")
            .listing(trees.iter().map(|tree| format!("{} ({})", tree.name, tree.id)))
            .hint("land and remove those first"))
    }
}

/// Returns the processes that use `dir`, except `exempt`, after giving them a moment to exit.
pub(crate) fn wait_for_processes_to_exit(dir: &Path, exempt: &[Process]) -> Result<Vec<Process>> {
    let start = Instant::now();
    loop {
        let is_last_try = start.elapsed() > EXIT_TIMEOUT;
        let occupants = withy_os::processes_using(dir, exempt).cannot("read the process table")?;
        if occupants.is_empty() || is_last_try {
            return Ok(occupants);
        }
        crash::point("vacate.occupied");
        thread::sleep(POLL_INTERVAL);
    }
}
