//! The user's permission to run a repository's setup script and check presets.

use std::path::Path;

use withy_trees::{Code, Error, RepositoryFile, Result, SETUP_SCRIPT};

use super::plan::presets_file;
use crate::config::REPOSITORY_CONFIG;
use crate::context::Context;
use crate::state::authority::require_user;

/// The files of the caller's repository that need trust. Fails if there are none.
pub(crate) fn files_to_trust(cx: &Context) -> Result<Vec<RepositoryFile>> {
    let repository = cx.source(None)?.repository;
    let script = cx.trees.repository_file(&repository, SETUP_SCRIPT)?;
    let files: Vec<_> = script.into_iter().chain(presets_file(&cx.trees, &repository)?).collect();
    if files.is_empty() {
        let root = repository.root().display();
        return Err(Error::usage(
            Code::NothingToTrust,
            format!(
                "{root} has no {SETUP_SCRIPT} and no checks in {REPOSITORY_CONFIG}, so there is nothing to trust"
            ),
        ));
    }
    Ok(files)
}

/// The untrusted file that caused `refusal`, if one did. It is in the repository that contains
/// `dir`, or else in the caller's.
pub(crate) fn untrusted_file(
    cx: &Context,
    refusal: &Error,
    dir: Option<&Path>,
) -> Result<Option<RepositoryFile>> {
    let name = match refusal.code {
        Code::Untrusted => SETUP_SCRIPT,
        Code::UntrustedPreset => REPOSITORY_CONFIG,
        _ => return Ok(None),
    };
    match cx.trees.repository_file(&cx.source(dir)?.repository, name)? {
        Some(file) if !cx.trees.is_trusted(&file)? => Ok(Some(file)),
        _ => Ok(None),
    }
}

/// Trusts the content of `file`. Only the command line may offer this, after the user has
/// confirmed.
pub(crate) fn trust(cx: &Context, file: &RepositoryFile) -> Result<()> {
    require_user(cx, "grant trust")?;
    cx.trees.trust(file)
}

/// Revokes all trust in the caller's repository. Returns whether there was any.
pub(crate) fn revoke_trust(cx: &Context) -> Result<bool> {
    require_user(cx, "take trust back")?;
    let repo = cx.source(None)?.repository.common_dir;
    let store = cx.store();
    Ok(store.transaction(|| store.remove_trust(&repo))?)
}
