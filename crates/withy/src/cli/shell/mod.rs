//! The scripts for each shell. They ask `withy` for all commands and names, so an installed script
//! never goes stale. They treat its output as data, and never evaluate it.

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub(super) enum Shell {
    Bash,
    Zsh,
    Fish,
    #[value(alias = "pwsh")]
    Powershell,
}

impl Shell {
    /// Returns the shell function `withy`, which handles `withy cd` and forwards everything else.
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
