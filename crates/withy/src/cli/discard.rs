use std::process::ExitCode;

use withy_jobs::Result;

use super::{Context, close, rm};
use crate::term;

/// Remove trees and delete their branches; `withy restore` brings both back
///
/// With `[close] enabled`, a job is closed instead.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub(super) struct Args {
    #[command(flatten)]
    rm: rm::Args,
}

pub(super) fn run(context: &Context, Args { rm }: Args) -> Result<ExitCode> {
    rm.for_each(context, |tree| {
        if !context.service.discard_closes(tree) {
            return rm.remove(context, tree, true);
        }
        term::say(format_args!("closing {} instead, because `[close] enabled` is set", tree.name));
        close::close(context, tree, !rm.is_dry_run())
    })
}
