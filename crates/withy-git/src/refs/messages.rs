//! Reading the messages of commits, and the user's settings for writing one.

use bstr::ByteSlice;

use crate::{Git, Oid, Result};

/// A commit with one parent, and its whole message.
#[derive(Debug)]
pub struct Described {
    pub commit: Oid,
    pub parent: Oid,
    pub message: String,
}

impl Git {
    /// The subjects of the last `count` commits up to `until`, without merges, newest first.
    pub fn recent_subjects(&self, until: &Oid, count: usize) -> Result<Vec<String>> {
        let call =
            self.call("rev-list --no-merges --no-commit-header --encoding=UTF-8 --format=%s");
        let output = call.args([&format!("--max-count={count}"), until.as_str(), "--"]).run()?;
        Ok(output.lines().map(|line| line.to_str_lossy().into_owned()).collect())
    }

    /// The commits in `since..until` that are neither merges nor merged in, oldest first.
    pub fn messages(&self, since: &Oid, until: &Oid) -> Result<Vec<Described>> {
        let call = self.call(
            "rev-list --first-parent --no-merges --reverse --no-commit-header --encoding=UTF-8 \
             --format=%x00%H%n%P%n%B",
        );
        let output = call.args([&format!("{since}..{until}"), "--"]).run()?;
        let parse = |record: &[u8]| {
            let mut fields = record.splitn_str(3, "\n");
            Some(Described {
                commit: Oid::parse(fields.next()?)?,
                parent: Oid::parse(fields.next()?)?,
                message: fields.next()?.to_str_lossy().trim().to_owned(),
            })
        };
        Ok(output.split_str("\0").filter_map(parse).collect())
    }

    /// The user's editor, as a shell command; none if the terminal is too simple for the default.
    pub fn editor(&self) -> Result<Option<String>> {
        let editor = self.call("var GIT_EDITOR").output()?.stdout;
        Ok(Some(editor.trim_ascii().to_str_lossy().into_owned()).filter(|it| !it.is_empty()))
    }
}
