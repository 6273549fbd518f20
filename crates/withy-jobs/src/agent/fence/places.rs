//! Where programs with a given environment keep their files.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use withy_os::Environment;

/// Resolves paths as a program with this environment would.
#[derive(Debug)]
pub(super) struct Places<'a> {
    environment: &'a Environment,
    pub(super) home: Option<PathBuf>,
}

impl<'a> Places<'a> {
    pub(super) fn of(environment: &'a Environment) -> Self {
        let home = environment.home().map(PathBuf::from).filter(|home| home.is_absolute());
        Self { environment, home }
    }

    pub(super) fn text(&self, name: &str) -> Option<&OsStr> {
        self.environment.get(name)
    }

    /// The absolute path in the variable `name`.
    pub(super) fn variable(&self, name: &str) -> Option<PathBuf> {
        self.environment.get(name).map(Path::new).filter(|it| it.is_absolute()).map(Into::into)
    }

    pub(super) fn in_home(&self, path: &str) -> Option<PathBuf> {
        Some(self.home.as_ref()?.join(path))
    }

    /// The absolute path that `text` spells, which may start with `~/`.
    pub(super) fn resolve(&self, text: &str) -> Option<PathBuf> {
        match text.strip_prefix("~/") {
            Some(rest) => self.in_home(rest),
            None => Some(PathBuf::from(text)).filter(|path| path.is_absolute()),
        }
    }

    /// The path in the variable `name`, or else `default` in the home.
    pub(super) fn variable_or(&self, name: &str, default: &str) -> Option<PathBuf> {
        self.variable(name).or_else(|| self.in_home(default))
    }

    pub(super) fn cache(&self) -> Option<PathBuf> {
        self.variable_or("XDG_CACHE_HOME", ".cache")
    }

    pub(super) fn config(&self) -> Option<PathBuf> {
        self.variable_or("XDG_CONFIG_HOME", ".config")
    }

    pub(super) fn data(&self) -> Option<PathBuf> {
        self.variable_or("XDG_DATA_HOME", ".local/share")
    }

    pub(super) fn state(&self) -> Option<PathBuf> {
        self.variable_or("XDG_STATE_HOME", ".local/state")
    }

    /// Whether `dir` is neither the home nor a directory around it.
    pub(super) fn is_apart_from_home(&self, dir: &Path) -> bool {
        let real = |path| withy_os::real_path(path).ok();
        let home = self.home.as_deref().and_then(real);
        !home.zip(real(dir)).is_some_and(|(home, dir)| home.starts_with(dir))
    }

    /// Whether `program` is on PATH.
    pub(super) fn has(&self, program: &str) -> bool {
        which::which_in(program, self.environment.get("PATH"), "/").is_ok()
    }
}
