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
        let mut files = Vec::new();
        let mut sentences = Vec::new();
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

/// Prints a file that the user is asked to trust.
pub(super) fn show(script: &RepositoryFile) {
    let visible = term::escape_controls(&String::from_utf8_lossy(&script.content));
    Text::default().quote("  │ ", PLAIN, &visible).eprint();
}
