//! The user's permission to run a repository's setup script and check presets.

use std::path::Path;

use withy_trees::{RepositoryFile, SETUP_SCRIPT};

use crate::config::REPOSITORY_CONFIG;
use crate::{Code, Error, Result, Service};

impl Service {
    /// The files of the caller's repository that need trust. Fails if there are none.
    pub fn files_to_trust(&self) -> Result<Vec<RepositoryFile>> {
        let repository = self.source(None)?.repository;
        let script = self.trees.repository_file(&repository, SETUP_SCRIPT)?;
        let files: Vec<_> = script.into_iter().chain(self.presets_file(&repository)?).collect();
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
    pub fn untrusted_file(
        &self,
        refusal: &Error,
        dir: Option<&Path>,
    ) -> Result<Option<RepositoryFile>> {
        let name = match refusal.code {
            Code::Untrusted => SETUP_SCRIPT,
            Code::UntrustedPreset => REPOSITORY_CONFIG,
            _ => return Ok(None),
        };
        match self.trees.repository_file(&self.source(dir)?.repository, name)? {
            Some(file) if !self.trees.is_trusted(&file)? => Ok(Some(file)),
            _ => Ok(None),
        }
    }

    /// Trusts the content of `file`. Only the command line may offer this, after the user has
    /// confirmed.
    pub fn trust(&self, file: &RepositoryFile) -> Result<()> {
        self.require_user("grant trust")?;
        self.trees.trust(file)
    }

    /// Revokes all trust in the caller's repository. Returns whether there was any.
    pub fn revoke_trust(&self) -> Result<bool> {
        self.require_user("take trust back")?;
        let (repo, store) = (self.source(None)?.repository.common_dir, self.trees.store());
        Ok(store.transaction(|| store.remove_trust(&repo))?)
    }
}
