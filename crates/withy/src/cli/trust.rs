use std::path::Path;
use std::process::ExitCode;

use serde_json::json;
use withy_jobs::Result;
use withy_trees::RepositoryFile;

use super::Context;
use crate::term::{self, PLAIN, Text};

/// Let this repository's .withy/setup.sh run in new trees, exactly as it is now
///
/// It runs with your rights, so read it first. After any change it must be trusted again.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Take back the trust in every version of it
    #[arg(long)]
    revoke: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    let (result, sentence) = if args.revoke {
        let had_any = service.revoke_trust()?;
        let sentence = if had_any {
            "No script of this repository is trusted any more."
        } else {
            "No script of this repository was trusted."
        };
        (json!({ "trusted": false }), sentence.to_owned())
    } else {
        let script = service.setup_script(None)?;
        service.trust(&script)?;
        show(&script);
        let path = script.path.display().to_string();
        (
            json!({ "trusted": true, "path": path, "digest": script.digest() }),
            format!("Trusted {path}, as it is now."),
        )
    };
    match context.json {
        true => term::print_json(&result)?,
        false => term::print(sentence)?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Context {
    /// Does `attempt`. If that needs trust in the script of the repository around `folder`, and a
    /// person at the terminal grants it, does it again.
    pub(super) fn asking_for_trust<T>(
        &self,
        folder: Option<&Path>,
        attempt: impl Fn() -> Result<T>,
    ) -> Result<T> {
        match attempt() {
            Err(error) if error.code == "untrusted" && term::is_attended() => {
                let script = self.service.setup_script(folder)?;
                term::say(format_args!("{} is new or has changed:", script.path.display()));
                show(&script);
                if !term::confirm(
                    "Trust it, and run it in each new tree?",
                    &self.service.caller().cancel,
                ) {
                    return Err(error);
                }
                self.service.trust(&script)?;
                attempt()
            }
            outcome => outcome,
        }
    }
}

fn show(script: &RepositoryFile) {
    let visible = term::spelled_out(&String::from_utf8_lossy(&script.content));
    Text::default().quote("  │ ", PLAIN, &visible).narrate();
}
