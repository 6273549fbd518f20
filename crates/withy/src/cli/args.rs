//! The groups of arguments that several commands share.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use withy_agents::{Access, Reviewer};
use withy_jobs::{Choice, PathFilter, Pick, Placement, Result, Selection};
use withy_store::TreeRecord;

use super::Context;

/// The argument that names one tree.
#[derive(Debug, clap::Args)]
pub(super) struct Target {
    /// The tree's name or id [default: the current tree]
    pub(super) name: Option<String>,
}

/// The options that say how a new tree is created.
#[derive(Debug, clap::Args)]
pub(super) struct StartOptions {
    /// Start from this commit, branch or tag; a branch becomes its target [default: the repository's, or HEAD]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Use a detached HEAD instead of the branch withy/NAME
    #[arg(long)]
    no_branch: bool,
    /// Start from your uncommitted changes; `diff` and `apply` leave them out
    #[arg(long)]
    carry: bool,
    /// Check out only this directory, and the files of its parents; may be repeated
    #[arg(long, value_name = "DIR")]
    sparse: Vec<PathBuf>,
    /// Do not run the repository's .withy/setup.sh
    #[arg(long)]
    no_setup: bool,
}

/// The options that can differ for each turn of a job.
#[derive(Debug, clap::Args)]
pub(super) struct TurnOptions {
    /// What the job may do without asking [default: write, or its previous access]
    #[arg(long, value_parser = one_of::<Access>(["read", "write", "full"]))]
    pub(super) access: Option<Access>,
    /// Who reviews Codex's requests first [default: auto_review, or the previous reviewer]
    #[arg(long, value_parser = one_of::<Reviewer>(["auto_review", "user"]))]
    pub(super) reviewer: Option<Reviewer>,
    /// Attach this text file or image; may be repeated
    #[arg(long, value_name = "FILE")]
    pub(super) attach: Vec<PathBuf>,
}

/// The arguments that select the trees to check or land.
#[derive(Debug, clap::Args)]
pub(super) struct Attempts {
    /// Trees or convoys; a job named with its convoy is the attempt to use in its repository
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// For a convoy, use only this agent's attempts
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// For a convoy, use the attempt that `withy compare` ranks first in each repository
    #[arg(long)]
    best: bool,
}

impl Attempts {
    /// Resolves the arguments to trees. `default` applies unless `--best` is given.
    pub(super) fn choose(&self, context: &Context, default: Pick) -> Result<Selection> {
        let mut choice = Choice::default();
        (choice.agent, choice.pick) =
            (self.agent.clone(), if self.best { Pick::Best } else { default });
        context.service.choose(&self.names, &choice)
    }
}

impl Target {
    pub(super) fn resolve(&self, context: &Context) -> Result<TreeRecord> {
        context.service.resolve(self.name.as_deref())
    }
}

impl StartOptions {
    /// Overrides `placement` with the options that were given.
    pub(super) fn apply_to(self, placement: &mut Placement) {
        placement.base = self.base;
        placement.detached |= self.no_branch;
        placement.carry |= self.carry;
        placement.no_setup |= self.no_setup;
        if !self.sparse.is_empty() {
            placement.sparse = self.sparse.iter().map(|dir| dir.as_path().into()).collect();
        }
    }
}

/// Parses one of `words` into the value that serde spells that way.
pub(super) fn one_of<T>(
    words: impl IntoIterator<Item = &'static str>,
) -> impl TypedValueParser<Value = T>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words)
        .try_map(|word| T::deserialize(IntoDeserializer::<value::Error>::into_deserializer(word)))
}

/// The option that selects some of a tree's changes.
#[derive(Debug, clap::Args)]
pub(super) struct Paths {
    /// Take only this file or directory; can be repeated
    ///
    /// Inside the source or the tree it is relative to the current directory, and elsewhere to their
    /// root. Either name of a renamed file selects both.
    #[arg(long = "path", value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Paths {
    pub(super) fn filter(&self, context: &Context) -> PathFilter {
        PathFilter { paths: self.paths.clone(), cwd: context.service.caller().cwd.clone() }
    }
}
