//! Asking the user at the terminal for the confirmations that an operation needs.

use withy_jobs::{Confirmation, Prompt};

use super::{Context, trust};
use crate::term;

/// Runs `operation` with a prompt on the terminal, or with none if there is no terminal.
pub(super) fn if_interactive<T>(context: &Context, operation: impl FnOnce(Prompt<'_>) -> T) -> T {
    if term::is_interactive() {
        operation(Some(&|confirmation| confirm(context, confirmation)))
    } else {
        operation(None)
    }
}

fn confirm(context: &Context, confirmation: Confirmation<'_>) -> bool {
    let question = match confirmation {
        Confirmation::Trust(file) => {
            term::say(format_args!("{} is new or has changed:", file.path.display()));
            trust::show(file);
            "Trust it, and let it run in this repository's trees?"
        }
        Confirmation::Loss(listing) => {
            term::say(listing);
            "The job could destroy them for good. Accept that?"
        }
        Confirmation::UncommittedChanges(listing) => {
            term::say(listing);
            "They are saved first. Let the job work on them?"
        }
    };
    term::confirm(question, context.service.cancel())
}
