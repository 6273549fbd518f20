//! Checking a home, and the programs that Withy needs.

mod background;
mod database;
mod fence;

use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use withy_agents::Failure;
use withy_os::{Child, Exit, LogFailure};
use withy_trees::{Expected, Finding, FindingKind, Fingerprint, Repair, Result};

pub use self::fence::FenceSupport;
use super::chores::pause_chores;
use super::recover::recover;
use crate::agent::profile::{self, agent_profile};
use crate::config::Config;
use crate::context::Context;
use crate::model::Caller;
use crate::state::authority::require_user;

/// On a busy machine, an agent that starts through Node can take many seconds.
const VERSION_TIMEOUT: Duration = Duration::from_secs(60);

/// What `doctor` found.
#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Diagnosis {
    pub programs: Vec<Program>,
    pub fence: FenceSupport,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Program {
    pub name: String,
    /// The version that it reports; none if it is not installed or does not run.
    pub version: Option<String>,
}

impl Diagnosis {
    /// The fingerprints of the findings that can be fixed.
    pub fn fingerprints(&self) -> impl Iterator<Item = &Fingerprint> {
        self.findings.iter().flat_map(|finding| &finding.fingerprint)
    }
}

/// Lists the entries of `dir` that the user cannot fully use, and repairs them if `changes` is
/// set.
pub(crate) fn repair_permissions(cx: &Context, dir: &Path, changes: bool) -> Result<Repair> {
    require_user(cx, "repair permissions")?;
    let dir = cx.caller.cwd.as_deref().unwrap_or("/".as_ref()).join(dir);
    cx.trees.repair_permissions(&dir, changes)
}

/// Like [`doctor`], but also works where the config or the database keeps a service from
/// opening.
pub(crate) fn examine_home(caller: Caller, fix: bool) -> Result<Diagnosis> {
    let open = || {
        let config = Config::load(&caller.config_file, &caller.environment);
        Context::with_config(caller.clone(), config.unwrap_or_default())
    };
    let damage = database::find_damage(&caller, open(), fix)?;
    if damage.as_ref().is_some_and(|damage| !damage.repaired) {
        let fence = fence::examine(&caller.environment);
        return Ok(Diagnosis { programs: Vec::new(), fence, findings: Vec::from_iter(damage) });
    }
    let cx = open()?;
    // Whatever this cannot recover shows up among the findings.
    recover(&cx)?;
    let mut diagnosis = doctor(&cx, fix)?;
    diagnosis.findings.splice(..0, damage);
    Ok(diagnosis)
}

/// Finds what is wrong. With `fix`, it fixes what is provably safe to fix, and keeps the rest.
pub(crate) fn doctor(cx: &Context, fix: bool) -> Result<Diagnosis> {
    diagnose(cx, fix, &Expected::ANYTHING)
}

/// Fixes what is provably safe to fix, or refuses if that is more than `expected`. Problems
/// that only the fixes reveal are reported and left.
pub(crate) fn repair_expected(cx: &Context, expected: &Expected) -> Result<Diagnosis> {
    if !expected.is_anything() {
        let found = doctor(cx, false)?;
        expected.require("what doctor finds", found.fingerprints().map(Fingerprint::as_str))?;
    }
    diagnose(cx, true, expected)
}

#[tracing::instrument(level = "debug", skip_all)]
fn diagnose(cx: &Context, fix: bool, expected: &Expected) -> Result<Diagnosis> {
    if fix {
        require_user(cx, "repair a home")?;
    }
    let git = cx.trees.git().check_version();
    let mut programs = vec![Program { name: "git".into(), version: git.as_ref().ok().cloned() }];
    let mut findings =
        Vec::from_iter(git.err().map(|error| Finding::of(FindingKind::Git, error.into())));
    let config = Config::load(&cx.caller.config_file, &cx.caller.environment);
    let has_config = config.is_ok();
    findings.extend(config.err().map(|error| Finding::of(FindingKind::Config, error)));
    // Without the config nothing is fixed: the defaults have other limits, and keep other
    // things.
    let fix = fix && has_config;
    let _chores = pause_chores(cx)?;
    let configured = cx.config.default_agent();
    for name in cx.config.agent_names() {
        let profile = agent_profile(cx, name)?.0;
        let is_installed = profile::is_installed(&cx.caller, &profile);
        let version = is_installed.then(|| version_of(&cx.caller, &profile.program)).flatten();
        // Nobody needs every agent, so a missing one is a fault only if it is the default.
        if version.is_none() && (is_installed || configured == Some(name)) {
            let what = if is_installed {
                "does not run"
            } else {
                "is the configured agent, but is not on PATH"
            };
            findings.push(
                Finding::new(FindingKind::Agent, format!("{name} {what}"))
                    .hint(profile.agent.install_hint()),
            );
        }
        if let Some(Failure { message, hint }) =
            version.as_deref().and_then(|version| profile.agent.check_version(version))
        {
            findings.push(Finding::new(FindingKind::Agent, message).hint(hint.unwrap_or_default()));
        }
        programs.push(Program { name: name.into(), version });
    }
    let fence = fence::examine(&cx.caller.environment);
    if cx.config.fence.required && !fence.works {
        let message = "no job can start: `[fence] required` is set, and the fence does not work";
        findings.push(Finding::new(FindingKind::Config, message));
    }
    findings.extend(cx.trees.examine(cx.caller.cwd.as_deref(), fix, expected)?);
    findings.extend(background::examine(cx, fix, expected)?);
    Ok(Diagnosis { programs, fence, findings })
}

#[tracing::instrument(level = "debug", skip_all, fields(program = program))]
fn version_of(caller: &Caller, program: &str) -> Option<String> {
    let mut command = caller.environment.command(program);
    command.arg("--version").current_dir("/");
    let (exit, output, _) =
        Child::ask(command, &caller.cancel.within(VERSION_TIMEOUT)).or_debug("no version")?;
    if exit != Some(Exit::Code(0)) {
        return None;
    }
    output.lines().next().map(String::from)
}
