//! The settings that would have let a declined action through.

/// A change of a job's settings that allows an action without asking.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Remedy {
    AllowShell,
    AllowTool,
    WriteAccess,
    WriteAccessAndShell,
    FullAccess,
}

impl Remedy {
    /// The spelling in a job's report, which is that of the command line's options.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::AllowShell => "--allow shell",
            Self::AllowTool => "--allow SERVER.TOOL",
            Self::WriteAccess => "--access write",
            Self::WriteAccessAndShell => "--access write --allow shell",
            Self::FullAccess => "--access full",
        }
    }
}
