//! The open home and its caller.
//!
//! A [`Context`] holds what operations work with, and looks records up. The operations themselves
//! are functions in the later layers. Uses `model` and `config`.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rayon::prelude::*;
use withy_git::Git;
use withy_os::Mark;
use withy_os::raw::Bytes;
use withy_store::{Id, Store};
use withy_trees::{Code, Error, Home, Result, Source, Trees, Verb, hint};

use crate::config::Config;
use crate::model::{Caller, Job, Launch};

/// One caller, with the config and the home that it works in.
#[derive(Debug)]
pub(crate) struct Context {
    pub(crate) caller: Caller,
    pub(crate) config: Config,
    pub(crate) trees: Trees,
    /// When the caller last asked for jobs to stop.
    pub(crate) last_stop: Cell<Instant>,
}

impl Context {
    /// Opens the caller's home.
    pub(crate) fn open(caller: Caller) -> Result<Self> {
        let config = Config::load(&caller.config_file, &caller.environment)?;
        Self::with_config(caller, config)
    }

    #[tracing::instrument(level = "debug", skip_all)]
    pub(crate) fn with_config(caller: Caller, config: Config) -> Result<Self> {
        let git = Git::new(&caller.environment, caller.cancel.clone());
        let opened = Home::open(&caller.home)
            .and_then(|home| Trees::open(home, git, config.tree_settings()));
        // A job's fence keeps it from opening the default home.
        let trees = opened.map_err(|error| require_own_home(&caller).err().unwrap_or(error))?;
        Ok(Self { caller, config, trees, last_stop: Instant::now().into() })
    }

    pub(crate) fn store(&self) -> &Store {
        self.trees.store()
    }

    pub(crate) fn home(&self) -> &Home {
        self.trees.home()
    }

    pub(crate) fn job(&self, id: &Id) -> Result<Option<Job>> {
        Ok(self.store().job(id)?)
    }

    pub(crate) fn require_job(&self, id: &Id) -> Result<Job> {
        self.job(id)?.ok_or_else(|| match self.trees.record(id) {
            Ok(tree) => {
                Error::usage(Code::NoJob, format!("{} is a manual tree, and has no job", tree.name))
            }
            Err(error) => error,
        })
    }

    /// The repository that contains `dir`, or else the caller's.
    pub(crate) fn source(&self, dir: Option<&Path>) -> Result<Source> {
        self.trees.source(dir.or(self.caller.cwd.as_deref()).ok_or_else(|| {
            Error::usage(Code::NotARepository, "the current directory no longer exists")
                .hint("change into a repository")
        })?)
    }

    /// Returns the settings that `convoy` was launched with.
    pub(crate) fn saved_launch(&self, convoy: &Id) -> Result<Launch> {
        self.store().launch(convoy)?.ok_or_else(|| {
            let message = format!("the convoy {convoy} has no saved launch settings");
            Error::usage(Code::NoLaunch, message).hint(hint!["start it again with ", Verb::Run])
        })
    }

    /// Resolves `path` against the caller's directory.
    pub(crate) fn absolute(&self, path: &Bytes) -> PathBuf {
        self.caller.cwd.as_deref().unwrap_or("/".as_ref()).join(path.as_path())
    }

    /// Runs `work` on each of `items` in parallel. Each thread opens the home for itself, since a
    /// database connection cannot be shared.
    pub(crate) fn in_parallel<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&Self, &T) -> Result<R> + Sync,
    ) -> Vec<Result<R>> {
        if let [only] = items {
            return vec![work(self, only)];
        }
        let caller = &self.caller;
        let each = |cx: &mut Result<Self>, item| work(cx.as_ref().map_err(Error::clone)?, item);
        items.par_iter().map_init(|| Self::open(caller.clone()), each).collect()
    }

    /// The [handle](withy_store::TreeRecord::handle) of a tree, as it is now.
    pub(crate) fn handle(&self, id: &Id) -> String {
        self.trees.record(id).map_or_else(|_| id.to_string(), |tree| tree.handle().into())
    }
}

/// Fails if `caller`, which is no job of the open home, is a job that has lost its `WITHY_HOME`. One
/// that sets a home of its own, as a test suite does, is that home's user.
pub(crate) fn require_own_home(caller: &Caller) -> Result<()> {
    if caller.environment.get("WITHY_HOME").is_some() || !Mark::is_any_on_caller() {
        return Ok(());
    }
    Err(Error::refused(Code::NotPermitted, "this is a job of another home")
        .hint("pass WITHY_HOME on; for Codex, name it in the server's `env_vars`"))
}
