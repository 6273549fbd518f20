//! How and where a repository keeps its refs; see `extensions.refStorage` in git-config(1).

use std::path::Path;
use std::{fs, io};

use bstr::ByteSlice;
use withy_os::raw::{self, Bytes};

use crate::{Error, Git, Oid, RefTarget, Result};

/// The refs that each worktree has for itself, as patterns; see "ref" in gitglossary(7).
const WORKTREE_REFS: [&str; 9] = [
    "*_HEAD",
    "AUTO_MERGE",
    "BISECT_EXPECTED_REV",
    "MERGE_AUTOSTASH",
    "NOTES_MERGE_PARTIAL",
    "NOTES_MERGE_REF",
    "refs/bisect/",
    "refs/rewritten/",
    "refs/worktree/",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RefFormat {
    Files,
    Tables,
}

impl RefFormat {
    /// The ref format of a repository's or a worktree's git directory.
    pub fn of(git_dir: &Path) -> Self {
        if git_dir.join("reftable").is_dir() { Self::Tables } else { Self::Files }
    }

    /// Whether `name` is one of a worktree's own refs that its tables would hold, other than HEAD.
    pub fn is_worktree_ref(name: &[u8]) -> bool {
        let is_root = name.iter().all(|byte| byte.is_ascii_uppercase() || b"_-".contains(byte));
        let matches = |pattern: &&str| match pattern.as_bytes() {
            [b'*', end @ ..] => is_root && name.ends_with(end),
            start @ [.., b'/'] => name.starts_with(start),
            exact => name == exact,
        };
        // These two are files in every format.
        WORKTREE_REFS.iter().any(matches) && !matches!(name, b"FETCH_HEAD" | b"MERGE_HEAD")
    }

    fn name(self) -> &'static str {
        match self {
            Self::Files => "files",
            Self::Tables => "reftable",
        }
    }
}

impl Git {
    /// This worktree's [own refs](RefFormat::is_worktree_ref), in a reftable repository.
    pub fn worktree_refs(&self) -> Result<Vec<(Bytes, RefTarget)>> {
        let call = self.call("for-each-ref --include-root-refs");
        let call = call.arg("--format=%(refname):%(objectname):%(symref)");
        let parse = |line: &[u8]| {
            let (name, rest) = line.split_once_str(":")?;
            let target = match rest.split_once_str(":")? {
                (oid, b"") => RefTarget::Object(Oid::parse(oid)?),
                (_, other) => RefTarget::Ref(other.into()),
            };
            RefFormat::is_worktree_ref(name).then(|| (name.into(), target))
        };
        Ok(call.args(WORKTREE_REFS).run()?.lines().filter_map(parse).collect())
    }

    /// Sets each of `refs`, or deletes it if it has no target.
    pub fn set_worktree_refs(&self, refs: &[(Bytes, Option<RefTarget>)]) -> Result<()> {
        let mut script = Vec::new();
        for (name, target) in refs {
            script.extend(match target {
                Some(RefTarget::Object(oid)) => {
                    [b"update ", &name[..], b"\0", oid.as_str().as_bytes(), b"\0\0"].concat()
                }
                Some(RefTarget::Ref(other)) => {
                    self.call("symbolic-ref").args([name.as_path(), other.as_path()]).run()?;
                    continue;
                }
                None => [b"delete ", &name[..], b"\0\0"].concat(),
            });
        }
        if !script.is_empty() {
            self.call("update-ref --no-deref -z --stdin").input(script).run()?;
        }
        Ok(())
    }

    /// The reflog of HEAD, as the file `logs/HEAD` would have it.
    pub fn head_reflog_text(&self) -> Result<Vec<u8>> {
        let call = self.call("log -g --no-show-signature --ignore-missing --date=raw");
        let output = call.args(["--format=%H%x00%gn <%ge>%x00%gd%x00%gs", "HEAD", "--"]).run()?;
        let mut text = Vec::new();
        let mut previous = None;
        for line in output.lines().rev() {
            let fields: Vec<_> = line.split_str("\0").collect();
            let [new, who, selector, message] = fields[..] else { continue };
            let when = selector.strip_prefix(b"HEAD@{").and_then(|it| it.strip_suffix(b"}"));
            let Some(when) = when else { continue };
            let old = previous.replace(new).map_or_else(|| vec![b'0'; new.len()], Vec::from);
            text.extend([&old[..], new, who, when].join(&b' '));
            text.extend([b"\t", message, b"\n"].concat());
        }
        Ok(text)
    }

    /// Detaches HEAD at `commit`, and logs that as `entry`: the rest of a line of a reflog file.
    pub fn replay_head_move(&self, commit: &Oid, entry: &[u8]) -> Result<()> {
        let (signature, message) = entry.split_once_str("\t").unwrap_or((entry, b""));
        let mut call = self.call("update-ref --no-deref");
        if let Some((name, rest)) = signature.split_once_str(" <")
            && let Some((email, date)) = rest.split_once_str("> ")
        {
            call = call.env("GIT_COMMITTER_NAME", raw::path(name));
            call = call.env("GIT_COMMITTER_EMAIL", raw::path(email));
            call = call.env("GIT_COMMITTER_DATE", raw::path(&[b"@", date].concat()));
        }
        if !message.is_empty() {
            call = call.arg("-m").arg(raw::path(message));
        }
        call.args(["HEAD", commit.as_str()]).run().map(drop)
    }

    /// The location of this repository's refs, if they are outside its git directory.
    pub fn outside_ref_storage(&self) -> Result<Option<Bytes>> {
        let storage = self.call("config --local --get extensions.refStorage").ask()?;
        Ok(storage.and_then(|uri| Some(uri.trim_ascii_end().split_once_str("://")?.1.into())))
    }

    /// Converts the refs and reflogs in `admin` to the format of `common_dir`, whose ids are as
    /// long as `sample`. `admin` must be a worktree's git directory that is not registered yet;
    /// after an error it is unusable.
    ///
    /// Git refuses to migrate a repository with worktrees, so `admin` poses as a separate
    /// repository.
    pub fn migrate_ref_format(&self, admin: &Path, common_dir: &Path, sample: &Oid) -> Result<()> {
        let (old, new) = (RefFormat::of(admin), RefFormat::of(common_dir));
        if old == new {
            return Ok(());
        }
        let failed = |source| Error::Io { place: admin.into(), source };
        let [config, link, hidden] =
            ["config", "commondir", "commondir.withy"].map(|name| admin.join(name));
        let hash = if sample.raw_len() == 20 { "sha1" } else { "sha256" };
        let settings = format!(
            "[core]\nrepositoryFormatVersion = 1\nbare = true\n\
             [extensions]\nobjectFormat = {hash}\nrefStorage = {}\n",
            old.name()
        );
        withy_os::file::write(&config, settings)
            .and_then(|()| fs::rename(&link, &hidden))
            .map_err(failed)?;
        let git = self.in_git_dir(admin);
        let call = git.call("refs migrate --ref-format").arg(new.name());
        call.env("GIT_OBJECT_DIRECTORY", common_dir.join("objects")).run()?;
        unpack_refs(admin)
            .and_then(|()| fs::remove_file(&config))
            .and_then(|()| fs::rename(&hidden, &link))
            .map_err(failed)
    }
}

/// Git reads a worktree's own refs only from loose files.
fn unpack_refs(admin: &Path) -> io::Result<()> {
    let file = admin.join("packed-refs");
    let packed = match withy_os::file::read(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        packed => packed?,
    };
    let refs = packed.lines().filter(|line| !line.starts_with(b"#"));
    for (oid, name) in refs.filter_map(|line| line.split_once_str(" ")) {
        let loose = admin.join(raw::path(name));
        fs::create_dir_all(loose.with_file_name(""))?;
        withy_os::file::write(loose, [oid, b"\n"].concat())?;
    }
    fs::remove_file(file)
}
