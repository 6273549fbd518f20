//! The conditions under which a spare equals a plain checkout.

use std::path::Path;

use withy_git::{Config, Git};

use crate::base::{Code, Error, IoContext, Result};
use crate::snapshot::Digest;

/// Filters whose output depends only on their input.
const PURE_FILTERS: &[&str] = &["lfs", "git-crypt"];

pub(super) fn no_spares(why: &str) -> Error {
    Error::refused(Code::NoSpares, format!("this repository gets no spares: {why}"))
}

/// Refuses an index in which a file has a filter that may depend on the path, the branch or the
/// time.
pub(super) fn require_pure_filters(git: &Git) -> Result<()> {
    // Check the config first, which is much faster: a filter that it does not define does nothing.
    if git.config()?.filters().all(|name| PURE_FILTERS.iter().any(|pure| pure.as_bytes() == name)) {
        return Ok(());
    }
    git.file_with_other_filter(PURE_FILTERS)?.map_or(Ok(()), |path| {
        Err(no_spares(&format!(
            "{path} has a filter, which may write something else into each tree"
        )))
    })
}

/// Hashes everything but the commit that affects a checkout by this process under `config`.
pub(super) fn settings_digest(git: &Git, config: &Config, repo: &Path) -> Result<Digest> {
    let all = (git.checkout_inputs(config, repo)?, withy_os::umask().cannot("read the umask")?);
    Digest::of_value(&all).cannot("describe a checkout")
}
