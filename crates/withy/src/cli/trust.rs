use std::path::Path;
use std::process::ExitCode;

use serde_json::json;
use withy_jobs::Result;
use withy_trees::RepositoryFile;

use super::Context;
use crate::term::{self, PLAIN, Text};

/// Allow this repository's setup script and check presets to run, exactly as they are now
///
/// These are .withy/setup.sh and the checks in .withy/config.toml. They run with your rights, so read
/// them first. A file that changes must be trusted again.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Revoke the trust in every version of them
    #[arg(long)]
    revoke: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    let (result, sentence) = if args.revoke {
        let had_any = service.revoke_trust()?;
        let sentence = if had_any {
            "Nothing of this repository is trusted any more."
        } else {
            "Nothing of this repository was trusted."
        };
        (json!({ "trusted": false }), sentence.to_owned())
    } else {
        let (mut files, mut sentences) = (Vec::new(), Vec::new());
        for file in service.files_to_trust()? {
            service.trust(&file)?;
            show(&file);
            let path = file.path.display().to_string();
            sentences.push(format!("Trusted {path}, as it is now."));
            files.push(json!({ "path": path, "digest": file.digest() }));
        }
        let mut result = files.first().cloned().unwrap_or_default();
        (result["trusted"], result["files"]) = (json!(true), json!(files));
        (result, sentences.join("\n"))
    };
    if context.json {
        term::print_json(&result)?;
    } else {
        term::print(sentence)?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Context {
    /// Runs `attempt`. If it fails on an untrusted file of the repository at `dir`, prompts on a
    /// terminal to trust that file, and tries again.
    pub(super) fn with_trust_prompt<T>(
        &self,
        dir: Option<&Path>,
        attempt: impl Fn() -> Result<T>,
    ) -> Result<T> {
        loop {
            let error = match attempt() {
                Err(error) if term::is_interactive() => error,
                outcome => return outcome,
            };
            let Some(file) = self.service.untrusted_file(&error, dir)? else {
                return Err(error);
            };
            term::say(format_args!("{} is new or has changed:", file.path.display()));
            show(&file);
            let question = "Trust it, and let it run in this repository's trees?";
            if !term::confirm(question, &self.service.caller().cancel) {
                return Err(error);
            }
            self.service.trust(&file)?;
        }
    }
}

fn show(script: &RepositoryFile) {
    let visible = term::escape_controls(&String::from_utf8_lossy(&script.content));
    Text::default().quote("  │ ", PLAIN, &visible).narrate();
}
