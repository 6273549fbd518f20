//! Scripts that come from a repository, and the user's permission to run them.

use std::io::Read;
use std::path::PathBuf;

use withy_git::{Git, Repository};
use withy_store::Store;

use crate::base::{Code, Error, IoContext, Result, files};

const MAX_BYTES: u64 = 1 << 20;

/// A script or config file for Withy in a repository, read at one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct RepositoryFile {
    pub path: PathBuf,
    pub content: Vec<u8>,
    pub is_executable: bool,
    repo: PathBuf,
}

impl RepositoryFile {
    /// Reads the file `name` from the source's checkout, or from HEAD in a bare repository.
    pub fn read(git: &Git, repository: &Repository, name: &str) -> Result<Option<Self>> {
        let path = repository.root().join(name);
        let repo = &repository.common_dir;
        let found = if repository.work_tree.is_some() {
            let read = || {
                let mut content = Vec::new();
                withy_os::file::open(&path)?.take(MAX_BYTES + 1).read_to_end(&mut content)?;
                let real = withy_os::real_path(&path)?;
                let (directory, name) = files::open_parent(&real)?;
                let mode = directory.stat(name)?.map_or(0, |stat| stat.mode);
                Ok((content, mode & 0o111 != 0 || withy_os::IS_WINDOWS))
            };
            path.exists().then(read).transpose().at("read", &path)?
        } else {
            let git = git.in_git_dir(repo);
            let file =
                git.resolve_commit("HEAD")?.map(|head| git.file_in(&head, name)).transpose()?;
            file.flatten().map(|(entry, content)| (content, entry.is_executable()))
        };
        match found {
            Some((content, _)) if content.len() as u64 > MAX_BYTES => Err(Error::usage(
                Code::TooLarge,
                format!("{} is larger than 1 MiB", path.display()),
            )),
            found => Ok(found.map(|(content, is_executable)| Self {
                path,
                content,
                is_executable,
                repo: repo.clone(),
            })),
        }
    }

    /// Returns a hash of the file's content.
    pub fn digest(&self) -> String {
        blake3::hash(&self.content).to_string()
    }
}

pub(crate) fn repository_file(
    git: &Git,
    repository: &Repository,
    name: &str,
) -> Result<Option<RepositoryFile>> {
    RepositoryFile::read(git, repository, name)
}

/// Allows this exact content to run in the trees of its repository.
#[tracing::instrument(level = "debug", skip_all, fields(path = %script.path.display()))]
pub(crate) fn trust(store: &Store, script: &RepositoryFile) -> Result<()> {
    Ok(store.transaction(|| store.add_trust(&script.repo, &script.digest(), &script.content))?)
}

pub(crate) fn is_trusted(store: &Store, script: &RepositoryFile) -> Result<bool> {
    Ok(store.trusted_script(&script.repo, &script.digest())?.is_some())
}
