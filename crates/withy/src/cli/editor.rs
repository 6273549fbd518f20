//! Editing a commit message in the user's editor.

use withy_jobs::{Code, Error, MAX_TASK_BYTES, Result, read_text};
use withy_store::TreeRecord;
use withy_trees::IoContext;

use super::Context;

/// What git chooses from under `core.commentChar=auto`.
const COMMENT_CHARS: &str = "#;@!$%^&|:";

/// Runs `act` with the `given` message of `tree`. With `edit`, the user first edits that or the
/// default one, and an error repeats what they wrote.
pub(super) fn with_message<T>(
    context: &Context,
    tree: &TreeRecord,
    given: Option<String>,
    edit: bool,
    act: impl FnOnce(Option<String>) -> Result<T>,
) -> Result<T> {
    if !edit {
        return act(given);
    }
    let draft = given.map_or_else(|| context.service.commit_message(tree), Ok)?;
    let message = edit_message(context, tree.name.as_str(), &draft)?;
    act(Some(message.clone())).map_err(|error| {
        if message == draft {
            error
        } else {
            error.note(format_args!("Your message was:\n{message}"))
        }
    })
}

/// Opens `draft`, the message for the tree `name`, in the editor that git would use. Returns the
/// result without comments, and fails if that is empty.
pub(super) fn edit_message(context: &Context, name: &str, draft: &str) -> Result<String> {
    let editor = context.service.editor()?;
    // No line of the draft may pass for a comment.
    let mut marks = editor.comment.into_iter().chain(COMMENT_CHARS.chars());
    let mark = marks.find(|&mark| !draft.lines().any(|line| line.starts_with(mark))).unwrap_or('§');
    let dir = tempfile::tempdir().cannot("create a temporary directory")?;
    // Editors know a commit message by this name.
    let path = dir.path().join("COMMIT_EDITMSG");
    let text = format!(
        "{draft}\n\n{mark} This is the commit message for {name}. Lines that start\n\
         {mark} with '{mark}' are ignored, and an empty message aborts.\n"
    );
    withy_os::file::write(&path, text).at("write", &path)?;

    let environment = &context.service.caller().environment;
    let mut command = environment.command(environment.shell());
    command.args(["-c", &format!("{} \"$@\"", editor.command), &editor.command]).arg(&path);
    let aborted = |why: String| {
        Error::failed(Code::NoMessage, format!("{name} was not committed: {why}"))
            .hint("try again, or give the message with `-m`")
    };
    match withy_os::run_in_foreground(command).cannot("run the editor")?.shell_code() {
        0 => {}
        code => return Err(aborted(format!("the editor `{}` exited with {code}", editor.command))),
    }
    let file = withy_os::file::open(&path).at("read", &path)?;
    let text = read_text(file, MAX_TASK_BYTES, "the message")?;
    let lines: Vec<_> = text.lines().filter(|line| !line.starts_with(mark)).collect();
    match lines.join("\n").trim() {
        "" => Err(aborted("its message is empty".into())),
        message => Ok(message.into()),
    }
}
