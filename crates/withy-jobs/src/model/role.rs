//! The hidden commands that start the `withy` program as a background process.

/// The hidden commands that start the `withy` program as a background process.
pub const KEEPER_COMMAND: &str = "__keeper";

pub const CHORES_COMMAND: &str = "__chores";

pub const HOST_SYNC_COMMAND: &str = "__courier";

pub const HOST_COMMAND: &str = "__host";

pub const LAND_COMMAND: &str = "__land";

pub const RUNNER_COMMAND: &str = "__runner";

pub const STANDBY_COMMAND: &str = "__standby";

pub const SUPERVISOR_COMMAND: &str = "__supervisor";
