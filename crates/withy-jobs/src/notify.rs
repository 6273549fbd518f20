//! Telling the user's own command that a job needs attention, or has ended.

use std::process::Stdio;

use serde::{Deserialize, Serialize};
use withy_os::Child;
use withy_store::Id;
use withy_trees::Context;

use crate::{Result, Service};

/// A variable may not be much longer.
const MOST_TEXT_BYTES: usize = 4 << 10;

/// The variables that the command gets, in order.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Notice(Vec<(String, String)>);

impl Service {
    /// Notes for the keeper that `event` has happened to `job`, if the user wants to know.
    pub(crate) fn notify(
        &self,
        job: &Id,
        event: &str,
        text: &str,
        approval: Option<&Id>,
    ) -> Result<()> {
        if self.config.notify.command.is_empty() {
            return Ok(());
        }
        let (name, text) = (
            self.trees.record(job)?.name,
            text[..text.floor_char_boundary(MOST_TEXT_BYTES)].replace('\0', ""),
        );
        let approval = approval.map_or("", Id::as_str);
        let variables = [
            ("EVENT", event),
            ("JOB", job.as_str()),
            ("NAME", name.as_str()),
            ("TEXT", &text),
            ("APPROVAL", approval),
        ];
        let notice =
            Notice(variables.map(|(name, value)| (format!("WITHY_{name}"), value.into())).into());
        Ok(self.trees.store().add_notice(&notice)?)
    }

    /// Starts `command` for `notice`. What it prints goes to the keeper's log.
    pub(crate) fn deliver(&self, notice: Notice, program: &str, args: &[String]) -> Result<Child> {
        let mut command = self.caller.environment.command(program);
        command.args(args).envs(notice.0).stdin(Stdio::null());
        withy_os::umask()
            .and_then(|umask| withy_os::detach(command, umask))
            .cannot(format_args!("run the notify command {program}"))
    }
}
