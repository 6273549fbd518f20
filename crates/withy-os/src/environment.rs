//! Environment variables as a value, so that libraries never read the process's own.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};

/// A whole set of environment variables. On Windows, names are matched without case.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(OsString, OsString)>", into = "Vec<(OsString, OsString)>")]
pub struct Environment(BTreeMap<OsString, OsString>);

impl Environment {
    /// The variables that the system's own programs need in order to start.
    pub const ESSENTIAL: &[&str] = if cfg!(windows) {
        &["COMSPEC", "PATHEXT", "SYSTEMDRIVE", "SYSTEMROOT", "TEMP", "TMP", "WINDIR"]
    } else {
        &[]
    };

    pub fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(&*self.spelling(name.as_ref())).map(OsString::as_os_str)
    }

    pub fn set(&mut self, name: impl Into<OsString>, value: impl Into<OsString>) {
        self.0.insert(self.spelling(&name.into()).into_owned(), value.into());
    }

    /// Sets `name` unless it has a value, even an empty one.
    pub fn set_default(&mut self, name: &str, value: &str) {
        self.0.entry(self.spelling(name.as_ref()).into_owned()).or_insert_with(|| value.into());
    }

    /// Adds `item` to the list in the variable `name`.
    pub fn append(&mut self, name: &str, separator: &str, item: impl AsRef<OsStr>) {
        let mut list = self.get(name).unwrap_or_default().to_owned();
        if !list.is_empty() {
            list.push(separator);
        }
        list.push(item);
        self.set(name, list);
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(&*self.spelling(name.as_ref()));
    }

    /// The directory that `~` stands for.
    pub fn home(&self) -> Option<&OsStr> {
        self.get("HOME").or_else(|| if cfg!(windows) { self.get("USERPROFILE") } else { None })
    }

    /// The home in the system's record of this user, for programs that ignore `HOME`.
    #[cfg(unix)]
    pub fn account_home() -> Option<PathBuf> {
        let mut record = std::mem::MaybeUninit::<libc::passwd>::uninit();
        let mut strings = vec![0; 16 << 10];
        let mut found = std::ptr::null_mut();
        // SAFETY: `found` stays null or points to `record`, whose strings are in `strings`.
        let home = unsafe {
            let (at, length) = (strings.as_mut_ptr(), strings.len());
            libc::getpwuid_r(libc::getuid(), record.as_mut_ptr(), at, length, &raw mut found);
            std::ffi::CStr::from_ptr(found.as_ref().filter(|it| !it.pw_dir.is_null())?.pw_dir)
        };
        Some(PathBuf::from(crate::raw::path(home.to_bytes()))).filter(|home| home.is_absolute())
    }

    #[cfg(windows)]
    pub fn account_home() -> Option<PathBuf> {
        None
    }

    /// Finds `program` on PATH, unless the result would depend on the working directory.
    pub fn locate(&self, program: &str) -> Option<PathBuf> {
        let dirs = std::env::split_paths(self.get("PATH")?);
        // Withy starts no program from the working directory on Windows, so those entries mean
        // nothing.
        let dirs = dirs.filter(|dir| cfg!(unix) || dir.is_absolute());
        let mut dirs = dirs.take_while(|dir| dir.is_absolute());
        dirs.find_map(|dir| self.executable(&dir.join(program)))
    }

    /// A POSIX shell. On Windows it is the one that comes with git.
    pub fn shell(&self) -> PathBuf {
        if cfg!(unix) {
            return "/bin/sh".into();
        }
        let git = self.locate("git").unwrap_or_default();
        let mut places = git.ancestors().skip(2).take(2).map(|root| root.join("bin/sh.exe"));
        places.find(|place| place.is_file()).or_else(|| self.locate("sh")).unwrap_or("sh".into())
    }

    /// A command that sees these variables and no others.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        #[cfg(unix)]
        let mut command = Command::new(program);
        #[cfg(windows)]
        let mut command = crate::windows::launcher::command(self, program.as_ref());
        command.env_clear().envs(&self.0);
        command
    }

    #[cfg(unix)]
    fn executable(&self, place: &Path) -> Option<PathBuf> {
        let may_run = || rustix::fs::access(place, rustix::fs::Access::EXEC_OK).is_ok();
        (place.is_file() && may_run()).then(|| place.into())
    }

    #[cfg(windows)]
    pub(crate) fn executable(&self, place: &Path) -> Option<PathBuf> {
        let extensions = self.get("PATHEXT").and_then(OsStr::to_str);
        let names = crate::dos::names::program_names(place.to_str()?, extensions);
        names.into_iter().map(PathBuf::from).find(|place| place.is_file())
    }

    /// The stored spelling of `name`. Programs such as `sh` are case-sensitive, so it is preserved.
    fn spelling<'a>(&self, name: &'a OsStr) -> Cow<'a, OsStr> {
        let is_it = |known: &&OsString| crate::dos::names::is_same(known, name);
        let known = cfg!(windows).then(|| self.0.keys().find(is_it)).flatten();
        known.map_or(Cow::Borrowed(name), |known| Cow::Owned(known.clone()))
    }
}

impl FromIterator<(OsString, OsString)> for Environment {
    fn from_iter<I: IntoIterator<Item = (OsString, OsString)>>(variables: I) -> Self {
        let mut environment = Self::default();
        variables.into_iter().for_each(|(name, value)| environment.set(name, value));
        environment
    }
}

impl From<Vec<(OsString, OsString)>> for Environment {
    fn from(variables: Vec<(OsString, OsString)>) -> Self {
        variables.into_iter().collect()
    }
}

impl From<Environment> for Vec<(OsString, OsString)> {
    fn from(environment: Environment) -> Self {
        environment.0.into_iter().collect()
    }
}

/// Shows names only: the values may be secrets.
impl fmt::Debug for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn the_accounts_home_is_the_one_that_a_shell_finds_by_name() {
        let shell = Command::new("sh").args(["-c", "eval printf %s ~$(id -un)"]).output().unwrap();
        assert_eq!(Environment::account_home().unwrap(), crate::raw::path(&shell.stdout));
    }
}
