//! The scripts for each shell. They know no command and no name: for those they ask `withy`, so an
//! installed one never goes stale. What it answers is data to them, and is never evaluated.

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(super) enum Shell {
    Bash,
    Zsh,
    Fish,
    #[value(alias = "pwsh")]
    Powershell,
}

impl Shell {
    /// Defines the function `withy`, which does `withy cd` and hands all else to the program.
    pub(super) fn function(self) -> &'static str {
        match self {
            Self::Bash | Self::Zsh => include_str!("function.sh"),
            Self::Fish => include_str!("function.fish"),
            Self::Powershell => include_str!("function.ps1"),
        }
    }

    pub(super) fn completions(self) -> &'static str {
        match self {
            Self::Bash => include_str!("complete.sh"),
            Self::Zsh => include_str!("complete.zsh"),
            Self::Fish => include_str!("complete.fish"),
            Self::Powershell => include_str!("complete.ps1"),
        }
    }
}
