//! The process and user that Withy acts for.

use std::path::PathBuf;

use withy_os::{Cancel, Environment};
use withy_store::Id;

/// Names the level of the log, such as `debug`.
pub const LOG_VARIABLE: &str = "WITHY_LOG";

/// The environment variable in which the keeper names the job that a relayed command runs for.
pub const ON_BEHALF_VARIABLE: &str = "WITHY_ON_BEHALF_OF";

/// The process and user that a front end acts for.
#[derive(Debug, Clone)]
pub struct Caller {
    pub home: PathBuf,
    pub config_file: PathBuf,
    /// `None` if the current directory has been deleted.
    pub cwd: Option<PathBuf>,
    pub environment: Environment,
    /// The `withy` program.
    pub program: PathBuf,
    /// The job that the keeper started this process for.
    pub on_behalf_of: Option<Id>,
    /// Interrupts whatever the service is waiting for.
    pub cancel: Cancel,
}
