//! Checking a home, and the programs that Withy needs.

use std::time::Duration;

use serde::Serialize;
use withy_agents::Agent;
use withy_os::{Activity, Child, Exit, Session};
use withy_trees::Finding;

use crate::{Result, Service};

const VERSION_LIMIT: Duration = Duration::from_secs(10);
const MOST_VERSION_BYTES: usize = 200;

/// What `doctor` found.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    pub programs: Vec<Program>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Program {
    pub name: &'static str,
    /// What it says of its version; none if it is not installed or does not run.
    pub version: Option<String>,
}

impl Service {
    /// Finds what is wrong. With `mends`, it mends what can be proven, and keeps the rest.
    pub fn doctor(&self, mends: bool) -> Result<Diagnosis> {
        let git = self.trees.git().check_version();
        let mut programs = vec![Program { name: "git", version: git.as_ref().ok().cloned() }];
        let mut findings = Vec::from_iter(git.err().map(|error| Finding::of("git", error.into())));
        for &agent in Agent::ALL {
            let (name, is_installed) = (agent.name(), self.is_installed(agent));
            let version = is_installed.then(|| self.version_of(name)).flatten();
            // Nobody needs every agent, so a missing one is a fault only if it is the default.
            if version.is_none() && (is_installed || self.config.jobs.agent == Some(agent)) {
                let what = if is_installed {
                    "does not run"
                } else {
                    "is the configured agent, but is not on PATH"
                };
                findings.push(
                    Finding::new("agent", format!("{name} {what}")).hint(agent.install_hint()),
                );
            }
            programs.push(Program { name, version });
        }
        for tree in self.trees.store().live_trees()? {
            self.review_quarantine(tree)?;
        }
        findings.extend(self.trees.examine(self.caller.cwd.as_deref(), mends)?);
        Ok(Diagnosis { programs, findings })
    }

    fn version_of(&self, program: &str) -> Option<String> {
        let mut command = self.caller.environment.command(program);
        command.arg("--version").current_dir("/");
        let mut child = Child::spawn(command, Session::Own, &[]).ok()?;
        child.close_input();
        let mut output = Vec::new();
        let mut receive = |activity: Activity<'_>| {
            if let Activity::Stdout(bytes) = activity {
                output.extend(bytes.iter().take(MOST_VERSION_BYTES - output.len()));
            }
            Ok(())
        };
        let limit = self.caller.cancel.within(VERSION_LIMIT);
        while child.exit().is_none()
            && limit.check().is_ok()
            && child.next(Duration::from_millis(100)).and_then(&mut receive).is_ok()
        {}
        child.end(Duration::ZERO).and_then(|()| child.drain(receive)).ok()?;
        let version = String::from_utf8_lossy(&output).lines().next()?.to_owned();
        (child.exit() == Some(Exit::Code(0))).then_some(version)
    }
}
