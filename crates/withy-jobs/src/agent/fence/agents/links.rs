//! The settings that are links, as managers of dotfiles make them.
//!
//! The fence closes what a link leads to, but cannot keep the link in its place.

use std::io;
use std::path::{Path, PathBuf};

use withy_os::{Dir, Environment};

use super::{Places, layouts, settings_in};
use crate::model::JobKind;

/// Each such link of a job's agents, with its target before the turn.
#[derive(Debug)]
pub(crate) struct SettingsLinks(Vec<(PathBuf, PathBuf)>);

impl SettingsLinks {
    pub(crate) fn find(kind: &JobKind, environment: &Environment) -> Self {
        let layouts = layouts(kind, &Places::of(environment));
        let settings = layouts.iter().filter_map(|it| Some(settings_in(it.dir.as_ref()?, it)));
        let with_target = |path: PathBuf| path.read_link().ok().map(|target| (path, target));
        Self(settings.flatten().filter_map(with_target).collect())
    }

    /// Puts back the links that are gone, and returns notes for the user. A file that has taken the
    /// place of one stays, since the user may have written it.
    pub(crate) fn put_back(self) -> impl Iterator<Item = String> {
        self.0.into_iter().filter(|(link, _)| !link.is_symlink()).map(|(link, target)| {
            let outcome = match create_link(&link, &target) {
                Ok(()) => "deleted during the turn, and has been put back".into(),
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    "replaced during the turn; check what is there now, unless you did that".into()
                }
                Err(error) => format!("deleted during the turn, and cannot be put back: {error}"),
            };
            format!("your link from {} to {} was {outcome}", link.display(), target.display())
        })
    }
}

fn create_link(link: &Path, target: &Path) -> io::Result<()> {
    let (dir, name) = link.parent().zip(link.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    Dir::open(&withy_os::real_path(dir)?)?
        .create_link(name.as_encoded_bytes(), target.as_os_str().as_encoded_bytes())
}
