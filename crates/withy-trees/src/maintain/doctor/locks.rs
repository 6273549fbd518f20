//! Lock files left by a killed git, which make every later git fail.

use std::path::PathBuf;
use std::time::Duration;

use withy_store::{Proof, TreeRecord};

use super::examination::Doctor;
use super::finding::{Finding, FindingKind};
use crate::base::{IoContext, Result, files, locks};
use crate::ops::remove::require_unoccupied;
use crate::tree::{GitData, own_branch};

/// A git in another checkout may lock a tree's refs too, but only for a moment.
const MIN_REF_LOCK_AGE: Duration = Duration::from_secs(10);

pub(super) fn find_stale_locks(doctor: &mut Doctor<'_>, record: &TreeRecord, proof: &Proof) {
    let is_old = |lock: &PathBuf| {
        let modified = lock.symlink_metadata().and_then(|file| file.modified());
        modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MIN_REF_LOCK_AGE))
    };
    let git_data = GitData::of_tree(record, proof);
    let branch = own_branch(record).map(|branch| git_data.ref_lock(&branch));
    let refs = branch.into_iter().chain([git_data.head_lock()]).filter(is_old);
    let index = Some(git_data.index_lock()).filter(|lock| lock.exists());
    for lock in refs.chain(index) {
        if locks::is_leased(&doctor.cx.home, &record.id)
            || require_no_processes(record).is_err()
            || !lock.exists()
        {
            return;
        }
        let what = format!("a killed git process left {}", lock.display());
        doctor.add_repairable(Finding::about(record, FindingKind::StaleLock, what), || {
            require_no_processes(record).and_then(|()| files::remove(&lock))
        });
    }
}

/// Fails if a process uses the tree. A git that works on a checkout has its working directory
/// there. The caller's ancestors are exempt, except for a git that runs the caller as a hook.
fn require_no_processes(record: &TreeRecord) -> Result<()> {
    let mut exempt = withy_os::self_and_ancestors().cannot("read the process table")?;
    exempt.retain(|process| !process.to_string().starts_with("git"));
    require_unoccupied(&record.path, &exempt)
}
