//! For tests only: a host that is a child process with another home on this machine.

use std::path::Path;
use std::time::Duration;

use withy_trees::{Hint, IoContext, Result};

use super::pipes::Pipes;
use super::{Closed, Transport};
use crate::model::{Caller, HOST_COMMAND};

#[derive(Debug)]
pub(super) struct Local(Pipes);

impl Local {
    pub(super) fn start(caller: &Caller, home: &Path) -> Result<Self> {
        let mut command = caller.environment.command(&caller.program);
        command.arg(HOST_COMMAND).env("WITHY_HOME", home);
        Pipes::spawn(command).map(Self).at("run", &caller.program)
    }
}

impl Transport for Local {
    fn send(&mut self, bytes: &[u8]) {
        self.0.send(bytes);
    }

    fn receive(&mut self, timeout: Duration) -> Result<&[u8], Closed> {
        self.0.receive(timeout)
    }

    fn unreachable_hint(&self) -> Hint {
        "`local` must name a directory that can be Withy's home".into()
    }
}
