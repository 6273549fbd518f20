//! Reading a line of commits, and making one with the user's identity and signature.

use bstr::ByteSlice;
use withy_os::raw::Bytes;

use crate::call::line;
use crate::{Error, Git, Oid, Result};

const AUTHOR: &str = "GIT_AUTHOR_IDENT";

/// A commit, with its whole message.
#[derive(Debug, Clone)]
pub struct Commit {
    pub id: Oid,
    pub tree: Oid,
    pub parents: Vec<Oid>,
    pub message: String,
}

impl Commit {
    fn parse(record: &[u8]) -> Option<Self> {
        let (ids, message) = record.trim_ascii_start().split_once_str("\n")?;
        let mut ids = ids.split_str(" ").filter_map(Oid::parse);
        let (id, tree) = (ids.next()?, ids.next()?);
        let message = message.trim_ascii_end().to_str_lossy().into_owned();
        Some(Self { id, tree, parents: ids.collect(), message })
    }
}

impl Git {
    /// The commits on the first-parent line of `until` that `since` lacks, oldest first.
    pub fn first_parent_line(&self, since: Option<&Oid>, until: &Oid) -> Result<Vec<Commit>> {
        let call = self.call("rev-list --first-parent --reverse --no-commit-header");
        let call = call.args(["--format=%H %T %P%n%B%x00", until.as_str()]);
        let output = call.args(since.map(|since| format!("^{since}"))).arg("--").run()?;
        let records = output.split_str("\0").filter(|record| !record.trim_ascii().is_empty());
        let commits: Option<_> = records.map(Commit::parse).collect();
        commits.ok_or(Error::Unreadable { command: "rev-list" })
    }

    /// The newest ancestor of `commit` that any of `others` has.
    pub fn merge_base_with_any(&self, commit: &Oid, others: &[&Oid]) -> Result<Option<Oid>> {
        let call = self.call("merge-base").arg(commit.as_str());
        let output = call.args(others.iter().map(|other| other.as_str())).ask()?;
        Ok(output.and_then(|output| Oid::parse(line(&output))))
    }

    /// Creates a commit with the identity and the signature that `git commit` would give it. No hook
    /// runs, and no ref points to it yet.
    pub fn commit_tree_as_user(&self, tree: &Oid, parents: &[&Oid], message: &str) -> Result<Oid> {
        let message = self.call("stripspace").input(message).run()?;
        if message.is_empty() {
            let message = "an empty commit message is not accepted".into();
            return Err(Error::Failed { command: "commit".into(), message });
        }
        // Unlike `git commit`, this ignores the setting. The signing program may ask the user.
        let call = self
            .call_with_hooks("-c i18n.commitEncoding=UTF-8 commit-tree")
            .args(self.signs_commits()?.then_some("--gpg-sign"))
            .args(parents.iter().flat_map(|parent| ["-p", parent.as_str()]))
            .arg(tree.as_str());
        Oid::from_output(&call.input(message).run()?, "commit-tree")
    }

    /// Whether `commit` has the user's identity, and a signature if they sign their commits.
    pub fn is_commit_as_user(&self, commit: &Oid) -> Result<bool> {
        let object = self.call("cat-file commit").arg(commit.as_str()).run()?;
        let has_header = |start: &[u8]| {
            object.lines().take_while(|line| !line.is_empty()).any(|line| line.starts_with(start))
        };
        for (header, variable) in [("author ", AUTHOR), ("committer ", "GIT_COMMITTER_IDENT")] {
            let [name, email, _] = self.ident(variable)?;
            if !has_header(&[header.as_bytes(), &name, b" <", &email, b">"].concat()) {
                return Ok(false);
            }
        }
        Ok(has_header(b"gpgsig") || !self.signs_commits()?)
    }

    /// The variables that `git commit` sets for its hooks. Fails if the user has no identity.
    pub fn commit_hook_variables(&self) -> Result<[(&'static str, Bytes); 4]> {
        let [name, email, date] = self.ident(AUTHOR)?;
        Ok([
            ("GIT_AUTHOR_NAME", name),
            ("GIT_AUTHOR_EMAIL", email),
            ("GIT_AUTHOR_DATE", [b"@", &date[..]].concat().into()),
            ("GIT_EDITOR", b":"[..].into()),
        ])
    }

    /// Returns the name, the address and the date in one of git's identity variables.
    fn ident(&self, variable: &str) -> Result<[Bytes; 3]> {
        let output = self.call("var").arg(variable).run()?;
        let parse = || {
            let (name, rest) = line(&output).split_once_str(" <")?;
            let (email, date) = rest.split_once_str("> ")?;
            Some([name, email, date].map(Bytes::from))
        };
        parse().ok_or(Error::Unreadable { command: "var" })
    }

    fn signs_commits(&self) -> Result<bool> {
        let value = self.call("config --type=bool commit.gpgSign").ask()?;
        Ok(value.is_some_and(|value| value.starts_with(b"true")))
    }
}
