use std::process::ExitCode;

use serde_json::{Value, json};
use withy_jobs::Result;
use withy_store::TreeRecord;

use super::Context;
use crate::term::{self, BOLD, PLAIN, Text, removal};

/// Push a clean tree's whole history to origin, then remove the tree
///
/// The commits go to wip/NAME. Any that only a reflog holds go to wip/NAME-history-COMMIT. This
/// needs `[close] enabled` in the config.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Jobs or convoys [default: the current tree]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Close every job that has been idle for `[close] idle`
    #[arg(long, conflicts_with = "names")]
    idle: bool,
    /// Close the trees; without this, only report
    #[arg(short, long)]
    yes: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    service.require_close()?;
    let trees =
        if args.idle { service.idle_for_close()? } else { service.resolve_all(&args.names)? };
    context.catch_interrupts()?;
    let mut any_closable = false;
    let code = context
        .for_each(&trees, |tree| close(context, tree, args.yes).inspect(|_| any_closable = true))?;
    if trees.is_empty() {
        term::say("no job is idle");
    } else if any_closable && !args.yes {
        term::say("nothing was changed; add `--yes` to close");
    }
    Ok(code)
}

pub(super) fn close(context: &Context, tree: &TreeRecord, act: bool) -> Result<Value> {
    let (service, name) = (&context.service, &tree.name);
    let mut text = Text::default();
    let publication = if act {
        let (publication, removed) = service.close(tree)?;
        removal::publication(
            text.line(BOLD, format_args!("Closed {name}.")),
            "pushed",
            &publication,
        );
        removal::dropped(&mut text, "dropped", &removed.preview.dropped);
        if let Some(snapshot) = &removed.snapshot {
            removal::restorable(&mut text, service, tree, snapshot);
        }
        publication
    } else {
        let publication = service.preview_close(tree)?;
        removal::publication(
            text.line(PLAIN, format_args!("{name} can be closed:")),
            "would push",
            &publication,
        );
        publication
    };
    context.print_unless_json(&text)?;
    let mut result = json!(service.entry(&tree.id)?);
    result["publication"] =
        publication.iter().map(|(name, commit)| json!({ "ref": name, "commit": commit })).collect();
    Ok(result)
}
