//! The hooks that can reject a commit, and how to run one checkout's hooks in another.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use withy_os::Dir;
use withy_os::raw::{self, Bytes};

use crate::call::records;
use crate::{Git, Result};

/// A hook that `git commit` runs before it makes the commit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CommitHook {
    PreCommit,
    PrepareMessage,
    Message,
}

impl CommitHook {
    pub fn name(self) -> &'static str {
        match self {
            Self::PreCommit => "pre-commit",
            Self::PrepareMessage => "prepare-commit-msg",
            Self::Message => "commit-msg",
        }
    }

    /// Returns the hook's name and arguments as `git hook run` takes them.
    pub(super) fn arguments(self, message_file: &Path) -> Vec<OsString> {
        let mut arguments = vec![self.name().into(), "--".into()];
        if self != Self::PreCommit {
            arguments.push(message_file.into());
        }
        if self == Self::PrepareMessage {
            arguments.push("message".into());
        }
        arguments
    }
}

/// The commit hooks of a checkout.
#[derive(Debug, Clone)]
pub struct CommitHooks {
    /// Those that it has, in the order in which they run.
    pub present: Vec<CommitHook>,
    dir: PathBuf,
    /// The keys and values that define hooks in the config.
    settings: Vec<(Bytes, Bytes)>,
}

impl CommitHooks {
    /// Returns git's arguments for running `hook` in any checkout of the repository. They outrank
    /// whatever that checkout has put in the place of these hooks.
    pub fn git_arguments(&self, hook: CommitHook, message_file: &Path) -> Vec<OsString> {
        let sections = self.settings.iter().filter_map(|(key, _)| key.strip_suffix(b".event"));
        let mut settings = vec![
            [b"core.hooksPath=", &raw::slashed(&self.dir)[..]].concat(),
            format!("hook.{}.enabled=true", hook.name()).into_bytes(),
        ];
        settings.extend(sections.map(|section| [section, b".enabled=true"].concat()));
        settings.extend(self.settings.iter().map(|(key, value)| [key, &b"="[..], value].concat()));
        let options = settings.iter().flat_map(|it| ["-c".into(), raw::path(it).into()]);
        let run = ["hook", "run", "--ignore-missing"].map(OsString::from);
        options.chain(run).chain(hook.arguments(message_file)).collect()
    }
}

impl Git {
    /// Finds this checkout's commit hooks, in its hooks directory and in its config.
    pub fn commit_hooks(&self) -> Result<CommitHooks> {
        let dir = self.hooks_dir()?;
        let output = self.call_with_hooks(r"config -z --get-regexp ^hook\.").ask()?;
        let parse = |record: &[u8]| {
            let (key, value) = record.split_once_str("\n").unwrap_or((record, b"true"));
            (Bytes::from(key), Bytes::from(value))
        };
        let settings: Vec<_> = records(&output.unwrap_or_default()).map(parse).collect();
        let is_present = |hook: &CommitHook| {
            let is_its_event = |(key, value): &(Bytes, Bytes)| {
                key.ends_with(b".event") && &value[..] == hook.name().as_bytes()
            };
            is_program(&dir.join(hook.name())) || settings.iter().any(is_its_event)
        };
        let all = [CommitHook::PreCommit, CommitHook::PrepareMessage, CommitHook::Message];
        let present = all.into_iter().filter(is_present).collect();
        Ok(CommitHooks { present, dir, settings })
    }
}

fn is_program(path: &Path) -> bool {
    if withy_os::IS_WINDOWS {
        return path.is_file() || path.with_extension("exe").is_file();
    }
    let mode = || {
        let real = withy_os::real_path(path).ok()?;
        let stat = Dir::open(real.parent()?).ok()?.stat(raw::bytes(real.file_name()?));
        Some(stat.ok()??.mode)
    };
    // In doubt, git decides.
    path.is_file() && mode().is_none_or(|mode| mode & 0o111 != 0)
}
