//! The commits that a repository can be expected to keep permanently.

use withy_git::{Git, Oid};

use crate::base::Result;

const DEFAULT_BRANCHES: &[&str] =
    &["refs/remotes/*/HEAD", "refs/remotes/*/main", "refs/remotes/*/master"];

/// The tips of a repository's long-lived branches.
#[derive(Debug)]
pub(crate) struct Trunk {
    pub(crate) tips: Vec<Oid>,
    /// Whether a remote has the tips. Otherwise they are the repository's own main branch.
    pub(crate) is_published: bool,
}

impl Trunk {
    /// Finds the trunk. Prefers the remotes' default branches, since their other branches come and
    /// go.
    pub(crate) fn of(git: &Git) -> Result<Self> {
        let tips = |patterns: &[&str]| -> Result<Vec<Oid>> {
            Ok(git.refs_of(patterns)?.into_iter().map(|(_, tip)| tip).collect())
        };
        for patterns in [DEFAULT_BRANCHES, &["refs/remotes"]] {
            let tips = tips(patterns)?;
            if !tips.is_empty() {
                return Ok(Self { tips, is_published: true });
            }
        }
        let mut tips = tips(&["refs/heads/main", "refs/heads/master"])?;
        if tips.is_empty() {
            tips.extend(git.resolve_commit("HEAD")?);
        }
        Ok(Self { tips, is_published: false })
    }
}
