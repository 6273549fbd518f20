//! The variables and the config that decide what a fence opens.
//!
//! A job chooses the environment of the jobs and checks that it starts, so theirs would open
//! whatever it names as `TMPDIR`. They get their fence from that job's origin instead.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use withy_os::Environment;
use withy_os::raw::Bytes;
use withy_store::Id;
use withy_trees::{IoContext, Result};

use crate::config::Config;
use crate::context::Context;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Origin {
    /// Only the variables that name places, since others may be secrets.
    pub(super) environment: Environment,
    config_file: Bytes,
}

impl Origin {
    pub(super) fn of_caller(cx: &Context) -> Self {
        // A token may start with a slash, but goes on with no directory that exists.
        let is_place = |path: &Path| {
            path.is_absolute() && path.ancestors().any(|dir| dir.parent().is_some() && dir.exists())
        };
        let variables = Vec::from(cx.caller.environment.clone()).into_iter();
        let variables =
            variables.filter(|(name, value)| name == "PATH" || is_place(value.as_ref()));
        Self {
            environment: variables.collect(),
            config_file: cx.caller.config_file.as_path().into(),
        }
    }

    /// The origin of the fenced job that asks for a program in `tree`, or that started its job.
    pub(super) fn inherited(cx: &Context, tree: &Id) -> Result<Option<Self>> {
        let parent = cx.job(tree)?.and_then(|job| job.parent);
        let Some(parent) = cx.caller.on_behalf_of.clone().or(parent) else { return Ok(None) };
        let path = file(cx, &parent);
        match withy_os::file::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.and_then(|json| Ok(serde_json::from_slice(&json)?)).at("read", &path),
        }
    }

    /// Saves it for what the job `id` starts.
    pub(super) fn save(&self, cx: &Context, id: &Id) -> Result<()> {
        let path = file(cx, id);
        let write = || {
            let json = serde_json::to_vec(self)?;
            let new = path.with_extension("new");
            withy_os::file::write(&new, json)?;
            std::fs::rename(new, &path)
        };
        write().at("write", &path)
    }

    /// `[fence] writable`, as the config has it now.
    pub(super) fn writable(&self) -> Result<Vec<PathBuf>> {
        let config = Config::load(self.config_file.as_path(), &self.environment)?;
        Ok(config.fence.writable().cloned().collect())
    }
}

fn file(cx: &Context, job: &Id) -> PathBuf {
    cx.home().data(job).join("fence.json")
}
