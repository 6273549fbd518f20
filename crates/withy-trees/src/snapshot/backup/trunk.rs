//! The commits that a repository can be expected to have for good.

use withy_git::{Git, Oid};

use crate::Result;

const DEFAULT_BRANCHES: &[&str] =
    &["refs/remotes/*/HEAD", "refs/remotes/*/main", "refs/remotes/*/master"];

#[derive(Debug)]
pub(crate) struct Trunk {
    pub(crate) tips: Vec<Oid>,
    /// A remote has them. Otherwise they are the repository's own main line.
    pub(crate) is_published: bool,
}

impl Trunk {
    /// The remotes' default branches if there are any, since their other branches come and go.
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
