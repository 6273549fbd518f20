//! The user's leave to run what a repository holds: its setup script, and its presets.

use std::path::Path;

use withy_trees::{RepositoryFile, SETUP_SCRIPT};

use crate::config::REPOSITORY_CONFIG;
use crate::{Code, Error, Result, Service};

impl Service {
    /// The files of the repository around the caller that need trust. There is at least one.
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

    /// The file for whose lack of trust `refusal` came, if that is why. It is of the repository
    /// around `folder`, or else around the caller.
    pub fn untrusted_file(
        &self,
        refusal: &Error,
        folder: Option<&Path>,
    ) -> Result<Option<RepositoryFile>> {
        let name = match refusal.code {
            Code::Untrusted => SETUP_SCRIPT,
            Code::UntrustedPreset => REPOSITORY_CONFIG,
            _ => return Ok(None),
        };
        match self.trees.repository_file(&self.source(folder)?.repository, name)? {
            Some(file) if !self.trees.is_trusted(&file)? => Ok(Some(file)),
            _ => Ok(None),
        }
    }

    /// Lets what `file` holds run. Only the command line may offer this, on the user's own word.
    pub fn trust(&self, file: &RepositoryFile) -> Result<()> {
        self.require_user("grant trust")?;
        self.trees.trust(file)
    }

    /// Takes back all trust in the repository around the caller. Says whether there was any.
    pub fn revoke_trust(&self) -> Result<bool> {
        self.require_user("take trust back")?;
        let (repo, store) = (self.source(None)?.repository.common_dir, self.trees.store());
        Ok(store.transaction(|| store.remove_trust(&repo))?)
    }
}
