//! All the shared refs of a repository at once, and the files that hold them; see
//! gitrepository-layout(5).

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::iter;
use std::path::Path;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;
use withy_os::{Dir, LogFailure, split_path};

use super::loose::LooseRefs;
use super::storage::RefFormat;
use super::table;
use crate::{Error, Git, Oid, Result};

/// The refs that each worktree has for itself.
const PER_WORKTREE: [&[u8]; 3] = [b"refs/bisect", b"refs/rewritten", b"refs/worktree"];
/// Begins the value of a symbolic ref.
pub(super) const SYMBOLIC: &[u8] = b"ref:";

/// Chooses refs by their full names. It must also accept the directories that lead to them.
pub type RefFilter<'a> = &'a dyn Fn(&[u8]) -> bool;

/// What a ref points at.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RefTarget {
    Object(Oid),
    /// The full name of another ref.
    Ref(Bytes),
}

/// Refs by their full names.
pub type RefList = BTreeMap<Bytes, RefTarget>;

/// Refs in the order of their names, as lines `VALUE NAME`. A value is what [`RefTarget::parse`]
/// takes, without a space. There may be very many, so none has an allocation of its own.
#[derive(Debug, Clone, Default)]
pub struct RefLines {
    text: Vec<u8>,
    lines: Vec<Line>,
}

#[derive(Debug, Clone, Copy)]
struct Line {
    start: usize,
    space: usize,
    end: usize,
}

impl RefTarget {
    /// Parses the content of a loose ref, or of HEAD.
    pub fn parse(text: &[u8]) -> Option<Self> {
        match text.trim_ascii().strip_prefix(SYMBOLIC).map(<[u8]>::trim_ascii) {
            Some(name) => is_ref_name(name).then(|| Self::Ref(name.into())),
            None => Oid::parse(text.trim_ascii()).map(Self::Object),
        }
    }

    /// The content of a loose ref with this target.
    pub fn to_text(&self) -> Vec<u8> {
        match self {
            Self::Object(oid) => format!("{oid}\n").into_bytes(),
            Self::Ref(name) => [b"ref: ", &name[..], b"\n"].concat(),
        }
    }

    /// The value of a ref with this target in a [`RefLines`].
    pub fn to_value(&self) -> Vec<u8> {
        match self {
            Self::Object(oid) => oid.as_str().into(),
            Self::Ref(name) => [SYMBOLIC, name].concat(),
        }
    }

    pub fn object(&self) -> Option<&Oid> {
        if let Self::Object(oid) = self { Some(oid) } else { None }
    }
}

impl Line {
    fn name(self, text: &[u8]) -> &[u8] {
        &text[self.space + 1..self.end]
    }

    fn value(self, text: &[u8]) -> &[u8] {
        &text[self.start..self.space]
    }
}

impl RefLines {
    /// Adds the line of one ref to `text`.
    pub fn push_line(text: &mut Vec<u8>, name: &[u8], value: &[u8]) {
        text.extend_from_slice(value);
        text.push(b' ');
        text.extend_from_slice(name);
        text.push(b'\n');
    }

    /// Parses lines in any order, such as those of `packed-refs`. Of those for one name, the first
    /// counts. An empty value says that there is no such ref.
    pub fn parse(text: Vec<u8>) -> Self {
        let mut lines = Vec::new();
        let mut start = 0;
        for end in text.find_iter("\n") {
            if let Some(length) = text[start..end].find_byte(b' ').filter(|_| text[start] != b'#') {
                lines.push(Line { start, space: start + length, end });
            }
            start = end + 1;
        }
        lines.sort_by_key(|line| line.name(&text));
        lines.dedup_by_key(|line| line.name(&text));
        lines.retain(|line| line.start < line.space);
        Self { text, lines }
    }

    /// Reads the shared refs of a repository that keeps them in files. Broken loose ones are left
    /// out, as git does. `loose` is from an earlier call, or empty.
    pub fn read_files(
        common_dir: &Path,
        wants: RefFilter<'_>,
        loose: &mut LooseRefs,
    ) -> io::Result<Self> {
        // Loose refs come first, because git packs a ref before it deletes its file.
        let mut text = loose.read(common_dir, &|name| wants(name) && is_shared(name))?;
        if let Some(mut packed) = if_present(withy_os::file::open(common_dir.join("packed-refs")))?
        {
            packed.read_to_end(&mut text)?;
        }
        Ok(Self::parse(text).shared(wants))
    }

    fn shared(mut self, wants: RefFilter<'_>) -> Self {
        self.retain(|name, _| wants(name) && is_shared(name));
        self
    }

    /// The name and the value of each ref.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.lines.iter().map(|line| (line.name(&self.text), line.value(&self.text)))
    }

    /// Like [`Self::iter`], with the value that each has in `other`.
    pub fn beside<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a [u8], &'a [u8], Option<&'a [u8]>)> {
        let mut others = other.iter().peekable();
        self.iter().map(move |(name, value)| {
            let reached = iter::from_fn(|| others.next_if(|other| other.0 <= name)).last();
            (name, value, reached.filter(|other| other.0 == name).map(|other| other.1))
        })
    }

    /// The sound refs that `earlier` lacks, or has with another target.
    pub fn changed_since<'a>(
        &'a self,
        earlier: &'a Self,
    ) -> impl Iterator<Item = (Bytes, RefTarget)> {
        self.beside(earlier)
            .filter(|&(name, is, was)| was != Some(is) && is_ref_name(name))
            .filter_map(|(name, is, _)| Some((name.into(), RefTarget::parse(is)?)))
    }

    pub fn get(&self, name: &[u8]) -> Option<RefTarget> {
        let at = self.lines.binary_search_by_key(&name, |line| line.name(&self.text)).ok()?;
        RefTarget::parse(self.lines[at].value(&self.text))
    }

    pub fn insert(&mut self, name: &[u8], target: &RefTarget) {
        let (start, value) = (self.text.len(), target.to_value());
        Self::push_line(&mut self.text, name, &value);
        let line = Line { start, space: start + value.len(), end: self.text.len() - 1 };
        match self.lines.binary_search_by_key(&name, |line| line.name(&self.text)) {
            Ok(at) => self.lines[at] = line,
            Err(at) => self.lines.insert(at, line),
        }
    }

    /// Keeps the refs whose name and value `keeps` accepts.
    pub fn retain(&mut self, mut keeps: impl FnMut(&[u8], &[u8]) -> bool) {
        self.lines.retain(|line| keeps(line.name(&self.text), line.value(&self.text)));
    }

    pub fn to_text(&self) -> Vec<u8> {
        let mut text = Vec::with_capacity(self.text.len());
        self.lines.iter().for_each(|it| text.extend_from_slice(&self.text[it.start..=it.end]));
        text
    }

    /// Writes the refs into the new git directory `git_dir`.
    pub fn write_files(&self, git_dir: &Dir) -> io::Result<()> {
        let mut packed = Vec::with_capacity(self.text.len());
        packed.extend(b"# pack-refs with: sorted \n");
        for (name, value) in self.iter() {
            if !value.starts_with(SYMBOLIC) {
                Self::push_line(&mut packed, name, value);
            } else if let Some(target) = RefTarget::parse(value).filter(|_| is_ref_name(name)) {
                let (parent, last) = split_path(name);
                let mut file = git_dir.create_path(parent)?.create_file(last, 0o644)?;
                file.write_all(&target.to_text())?;
            }
        }
        git_dir.create_file(b"packed-refs", 0o644)?.write_all(&packed)
    }
}

impl Git {
    /// Lists the shared refs of the repository at `common_dir`, except those at or below one of
    /// `skipped`. Some may name missing objects.
    pub fn list_refs(&self, common_dir: &Path, skipped: &[&[u8]]) -> Result<RefList> {
        let wants = |name: &[u8]| !skipped.iter().any(|top| is_ref_within(name, top));
        let refs = self.read_refs(common_dir, &wants, &mut LooseRefs::default())?;
        Ok(refs.changed_since(&RefLines::default()).collect())
    }

    /// Like [`RefLines::read_files`], for any ref format. Some refs may name missing objects.
    pub fn read_refs(
        &self,
        common_dir: &Path,
        wants: RefFilter<'_>,
        loose: &mut LooseRefs,
    ) -> Result<RefLines> {
        if RefFormat::of(common_dir) == RefFormat::Files {
            return RefLines::read_files(common_dir, wants, loose)
                .map_err(|source| Error::Io { place: common_dir.into(), source });
        }
        let ask_git = || {
            let format = "--format=%(if)%(symref)%(then)ref:%(symref)%(else)%(objectname)%(end) \
                          %(refname)";
            // The checkout that a submodule's config names may be gone.
            self.in_worktree(common_dir, common_dir).call("for-each-ref").arg(format).run()
        };
        let text = table::read_all(common_dir, wants).or_debug("cannot read the ref tables");
        Ok(RefLines::parse(text.map_or_else(ask_git, Ok)?).shared(wants))
    }
}

pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Whether the ref `name` is `top`, or is below it.
pub fn is_ref_within(name: &[u8], top: &[u8]) -> bool {
    matches!(name.strip_prefix(top), Some([] | [b'/', ..]))
}

fn is_shared(name: &[u8]) -> bool {
    name.starts_with(b"refs/") && !PER_WORKTREE.iter().any(|top| is_ref_within(name, top))
}

/// See git-check-ref-format(1). A trailing dot passes, since a directory may have one.
pub(super) fn is_ref_name(name: &[u8]) -> bool {
    let is_part = |part: &[u8]| !matches!(part, [] | [b'.', ..]) && !part.ends_with(b".lock");
    name.starts_with(b"refs/")
        && name.split_str("/").all(is_part)
        && !name.iter().any(|byte| byte.is_ascii_control() || b" ~^:?*[\\".contains(byte))
        && !name.contains_str("..")
        && !name.contains_str("@{")
}
