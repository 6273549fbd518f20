//! Resolving a requested check or preset to the command that it runs.

use std::time::Duration;

use withy_git::Repository;
use withy_store::TreeRecord;
use withy_trees::{Code, Error, RepositoryFile, Result, Trees, Verb, hint};

use crate::config::{REPOSITORY_CONFIG, RepositoryConfig};
use crate::context::Context;
use crate::model::{CheckCommand, CheckPlan};
use crate::state::check::check_record;

/// Resolves a check for the trees of `repository`. Refuses a preset that is not trusted.
pub(crate) fn plan_check(
    cx: &Context,
    repository: &Repository,
    command: &CheckCommand,
    timeout: Option<Duration>,
) -> Result<CheckPlan> {
    let plan = match command {
        CheckCommand::Line(line) => CheckPlan::line(line),
        CheckCommand::Words(words) => CheckPlan::words(words),
        CheckCommand::Preset(name) => preset(cx, repository, name),
    };
    Ok(plan?.within(timeout))
}

/// Returns the check that the config of `repository` names as its default. Refuses one that is not
/// trusted.
pub(crate) fn default_check(cx: &Context, repository: &Repository) -> Result<Option<CheckPlan>> {
    let Some((config, file)) = RepositoryConfig::load(&cx.trees, repository)? else {
        return Ok(None);
    };
    let plan = match (&config.defaults.check, &config.defaults.check_preset) {
        (Some(line), _) => CheckPlan::line(line).map_err(|it| it.during(file.path.display())),
        (None, Some(name)) => preset(cx, repository, name.get_ref()),
        (None, None) => return Ok(None),
    };
    // Even with one of the user's presets, it is the repository that has it run.
    require_trust(&cx.trees, &file)?;
    Ok(Some(CheckPlan { digest: Some(file.digest()), ..plan? }))
}

/// Returns the check that the job of `tree` was launched with, or else the tree's last one, or else
/// its repository's default.
pub(super) fn plan_repeat(
    cx: &Context,
    tree: &TreeRecord,
    timeout: Option<Duration>,
) -> Result<CheckPlan> {
    let own = cx.job(&tree.id)?.and_then(|job| job.spec.check);
    let last = check_record(cx.store(), &tree.id)?.map(|record| record.run.plan);
    let plan = match own.or(last) {
        Some(plan) => plan,
        None => default_check(cx, &tree.repository())?.ok_or_else(|| no_check_error(tree))?,
    };
    Ok(plan.within(timeout))
}

pub(super) fn no_check_error(tree: &TreeRecord) -> Error {
    Error::usage(Code::NoCheck, format!("{} has had no check", tree.name))
        .hint(hint!["run ", Verb::Check.on(tree.handle()).value("--").value("COMMAND")])
}

/// Returns the config file of `repository`, if it has checks.
pub(super) fn presets_file(
    trees: &Trees,
    repository: &Repository,
) -> Result<Option<RepositoryFile>> {
    let loaded = RepositoryConfig::load(trees, repository)?;
    Ok(loaded.filter(|(config, _)| config.has_checks()).map(|(_, file)| file))
}

fn preset(cx: &Context, repository: &Repository, name: &str) -> Result<CheckPlan> {
    let file = cx.trees.repository_file(repository, REPOSITORY_CONFIG)?;
    let own = file.as_ref().map(RepositoryConfig::parse).transpose()?.unwrap_or_default().checks;
    let Some(table) = own.get(name).or(cx.config.checks.get(name)) else {
        let config = cx.caller.config_file.display();
        let mut known: Vec<_> = own.keys().chain(cx.config.checks.keys()).collect();
        known.sort();
        known.dedup();
        let but = if known.is_empty() { "" } else { ", only these" };
        let root = repository.root().display();
        return Err(Error::usage(
            Code::UnknownPreset,
            format!("{root} has no preset called `{name}`{but}"),
        )
        .listing(known)
        .hint(format!(
            "put a `command` under `[checks.{name}]` in {config}, or in the repository's {REPOSITORY_CONFIG}"
        )));
    };
    let file = if own.contains_key(name) { file } else { None };
    file.iter().try_for_each(|file| require_trust(&cx.trees, file))?;
    let plan = CheckPlan::line(&table.command)
        .map_err(|error| error.during(format_args!("`[checks.{name}]`")))?
        .within(table.timeout.map(|span| span.0));
    Ok(CheckPlan { preset: Some(name.into()), digest: file.map(|file| file.digest()), ..plan })
}

fn require_trust(trees: &Trees, file: &RepositoryFile) -> Result<()> {
    if trees.is_trusted(file)? {
        return Ok(());
    }
    let path = file.path.display();
    Err(Error::refused(
        Code::UntrustedPreset,
        format!("{path} is new or has changed, and its checks are not trusted"),
    )
    .hint(hint!["read it, then run ", Verb::Trust, " in the repository"]))
}
