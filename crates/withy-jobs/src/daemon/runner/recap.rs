//! A summary of a job for an agent that has lost its task, or never received it.

use std::io::{self, Write};

use withy_store::TreeRecord;
use withy_trees::{Result, Trees};

const MAX_PATCH_BYTES: usize = 64 << 10;

const MAX_FILES: usize = 200;

/// A prompt with the task, the changes so far, and then `message`.
pub(super) fn prompt(trees: &Trees, tree: &TreeRecord, task: &str, message: &str) -> String {
    let task: String = task.lines().map(|line| format!("> {line}\n")).collect();
    let changes = changes(trees, tree).unwrap_or_else(|error| {
        format!("The changes so far cannot be shown ({error}). Look for them with git.")
    });
    format!(
        "You are continuing a job whose earlier conversation you may not have. Its files are as \
         that left them, so do not redo what is done. This was its task:\n\n{task}\n{changes}\n\n\
         This is what you are asked now:\n\n{message}"
    )
}

fn changes(trees: &Trees, tree: &TreeRecord) -> Result<String> {
    let diff = trees.diff(tree)?;
    let mut patch = Bounded::default();
    let written = diff.write_patch(false, &mut patch);
    let text = String::from_utf8_lossy(&patch.bytes);
    if !patch.is_cut {
        written?;
        if text.is_empty() {
            return Ok("Nothing has been changed so far.".into());
        }
        return Ok(format!("These are the changes so far:\n\n<diff>\n{text}</diff>"));
    }
    let files = diff.stat()?;
    let names = files.iter().take(MAX_FILES).map(|file| format!("- {}\n", file.path));
    Ok(format!(
        "The changes so far are too long to show whole. They touch {} files, among them:\n\n{}\n\
         This is how they begin:\n\n<diff>\n{text}\n</diff>",
        files.len(),
        names.collect::<String>(),
    ))
}

/// Keeps the start of a patch and then fails, so that git stops.
#[derive(Default)]
struct Bounded {
    bytes: Vec<u8>,
    is_cut: bool,
}

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = bytes.len().min(MAX_PATCH_BYTES - self.bytes.len());
        self.bytes.extend_from_slice(&bytes[..count]);
        self.is_cut |= count < bytes.len();
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
