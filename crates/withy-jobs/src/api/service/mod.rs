//! The facade. Each method forwards to one function, and holds no rule of its own.

mod home;
mod jobs;
mod queries;
mod trees;

use withy_os::Cancel;
use withy_store::Id;
use withy_trees::Result;

use crate::context::Context;
use crate::model::{Caller, Launch};

/// Withy's operations, for one caller.
#[derive(Debug)]
pub struct Service {
    cx: Context,
}

impl Service {
    /// Opens the caller's home. Call [`Self::recover`] before relying on its records.
    pub fn open(caller: Caller) -> Result<Self> {
        Ok(Self { cx: Context::open(caller)? })
    }

    /// Interrupts whatever this service is waiting for.
    pub fn cancel(&self) -> &Cancel {
        &self.cx.caller.cancel
    }

    pub fn caller(&self) -> &Caller {
        &self.cx.caller
    }

    /// Returns the settings that `convoy` was launched with.
    pub fn saved_launch(&self, convoy: &Id) -> Result<Launch> {
        self.cx.saved_launch(convoy)
    }

    /// The [handle](TreeRecord::handle) of a tree, as it is now.
    pub fn handle(&self, id: &Id) -> String {
        self.cx.handle(id)
    }
}
