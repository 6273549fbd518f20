//! The commands that open no service, and so work with a damaged home or an invalid config.

use std::path::PathBuf;
use std::process::ExitCode;

use withy_jobs::Result;

use super::exit::shell_exit_code;
use super::shell::Shell;
use super::{complete, config, manual};
use crate::caller::caller;
use crate::term;

#[derive(Debug, clap::Subcommand)]
pub(super) enum Command {
    Config(config::Args),
    /// Print the script that gives your shell `withy cd` and completions
    ///
    /// For bash, put `eval "$(withy shell-init bash)"` into ~/.bashrc.
    ///
    /// For zsh, put `eval "$(withy shell-init zsh)"` into ~/.zshrc, after `compinit`.
    ///
    /// For fish, put `withy shell-init fish | source` into ~/.config/fish/config.fish.
    ///
    /// For PowerShell, put `withy shell-init powershell | Out-String | Invoke-Expression` into
    /// $PROFILE.
    ShellInit {
        shell: Shell,
    },
    /// Print only the completion script, to install as a file
    Completions {
        shell: Shell,
    },
    #[command(name = "__complete", hide = true)]
    Complete(complete::Args),
    #[command(name = "__man", hide = true)]
    Man {
        dir: PathBuf,
    },
    #[command(name = "__reference", hide = true)]
    Reference,
    #[command(name = "__syntax-licenses", hide = true)]
    SyntaxLicenses,
}

pub(super) fn run(command: Command, json: bool) -> Result<ExitCode> {
    match command {
        Command::Config(args) => {
            let caller = caller()?;
            if let Some(code) = withy_jobs::relay(&caller, std::env::args_os().skip(1))? {
                return Ok(shell_exit_code(code));
            }
            config::run(&caller, args, json)
        }
        Command::ShellInit { shell } => {
            term::print_bytes([shell.function(), shell.completions()].join("\n").as_bytes())
        }
        Command::Completions { shell } => term::print_bytes(shell.completions().as_bytes()),
        Command::Complete(args) => complete::run(args),
        Command::Man { dir } => manual::write_man_pages(&dir),
        Command::Reference => term::print_bytes(manual::reference().as_bytes()),
        Command::SyntaxLicenses => term::print_bytes(syntax_licenses().as_bytes()),
    }
    .map(|()| ExitCode::SUCCESS)
}

/// Returns the licences of the dashboard's syntax definitions, for the packages. Their crate holds
/// them only in binary form.
fn syntax_licenses() -> String {
    let rule = "=".repeat(80);
    let section = |license: &two_face::acknowledgement::License| {
        let path = license.rel_path.display();
        let text = license.text.trim();
        format!("\n{rule}\nSyntax definition: {path}\n{rule}\n\n{text}\n")
    };
    two_face::acknowledgement::listing().for_syntaxes().iter().map(section).collect()
}
