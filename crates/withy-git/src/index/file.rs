//! Reading an index file directly; see gitformat-index(5).
//!
//! No git command lists all the objects that an index names without also walking every tree, which
//! alone takes longer than `git status`.

use std::borrow::Cow;

use bstr::ByteSlice;

use crate::IndexStat;

const MIN_ENTRY_BYTES: usize = 64;
const SUBMODULE: u32 = 0o160_000;
/// In an entry's flags: two more bytes of flags follow.
const EXTENDED: u16 = 0x4000;
const ASSUME_UNCHANGED: u16 = 0x8000;
/// In the extended flags.
const SKIP_WORKTREE: u16 = 0x4000;

/// The contents of an index file. Ids are in binary form.
#[derive(Debug, Default)]
pub struct IndexFile<'a> {
    /// The entries, sorted by path.
    pub files: Vec<IndexedFile<'a>>,
    /// The cached trees, and the stages of conflicts that have been resolved.
    pub other_objects: Vec<&'a [u8]>,
    /// The tree that the entries form, if git has cached it.
    pub tree: Option<&'a [u8]>,
    /// Some entries are in a shared index, or collapsed into sparse directories.
    pub is_partial: bool,
    /// Some entry has the assume-unchanged or the skip-worktree flag.
    pub(crate) has_hidden: bool,
}

#[derive(Debug)]
pub struct IndexedFile<'a> {
    pub path: Cow<'a, [u8]>,
    /// None for a submodule, whose commit is in another repository.
    pub object: Option<&'a [u8]>,
    /// The file's stat data when git last saw it match.
    pub stat: IndexStat<'a>,
    /// The file need not be there, as outside a sparse checkout.
    pub skips_worktree: bool,
    /// The entry's byte offset in the index.
    pub(crate) offset: usize,
}

impl<'a> IndexFile<'a> {
    /// Reads versions 2 to 4, with ids of `id_len` bytes. Returns `None` for a damaged file.
    pub fn parse(bytes: &'a [u8], id_len: usize) -> Option<Self> {
        let mut input =
            Input(bytes.get(..bytes.len().checked_sub(id_len)?)?.strip_prefix(b"DIRC")?);
        let version = input.number().filter(|version| (2..=4).contains(version))?;
        let mut index = Self::default();
        let count = usize::try_from(input.number()?).ok()?;
        index.files.reserve(count.min(bytes.len() / MIN_ENTRY_BYTES));
        for _ in 0..count {
            let before = input.0.len();
            let stat = IndexStat(input.take(40)?.try_into().ok()?);
            let object = (stat.mode() != SUBMODULE).then_some(input.take(id_len)?);
            let flags = input.flags()?;
            let skips_worktree = flags & EXTENDED != 0 && input.flags()? & SKIP_WORKTREE != 0;
            index.has_hidden |= skips_worktree || flags & ASSUME_UNCHANGED != 0;
            let path = if version == 4 {
                let previous = index.files.last().map_or(&[][..], |file| &file.path);
                let kept = previous.len().checked_sub(input.offset()?)?;
                Cow::Owned([&previous[..kept], input.until(0)?].concat())
            } else {
                let path = input.until(0)?;
                let length = before - input.0.len();
                input.take(length.next_multiple_of(8) - length)?;
                Cow::Borrowed(path)
            };
            let offset = bytes.len() - id_len - before;
            index.files.push(IndexedFile { path, object, stat, skips_worktree, offset });
        }
        while !input.0.is_empty() {
            let name = input.take(4)?;
            let size = input.number()?;
            let body = Input(input.take(size.try_into().ok()?)?);
            match name {
                b"TREE" => index.read_cached_trees(body, id_len)?,
                b"REUC" => index.read_resolved(body, id_len)?,
                b"link" | b"sdir" => index.is_partial = true,
                _ => {}
            }
        }
        Some(index)
    }

    /// Every object that the index refers to.
    pub fn objects(&self) -> impl Iterator<Item = &'a [u8]> {
        self.files.iter().filter_map(|file| file.object).chain(self.other_objects.iter().copied())
    }

    fn read_cached_trees(&mut self, mut input: Input<'a>, id_len: usize) -> Option<()> {
        while !input.0.is_empty() {
            let is_root = input.until(0)?.is_empty();
            // A negative count marks a tree that is out of date, and has no id.
            if !input.until(b'\n')?.starts_with(b"-") {
                let tree = input.take(id_len)?;
                self.other_objects.push(tree);
                self.tree = self.tree.or(is_root.then_some(tree));
            }
        }
        Some(())
    }

    fn read_resolved(&mut self, mut input: Input<'a>, id_len: usize) -> Option<()> {
        while !input.0.is_empty() {
            input.until(0)?;
            let modes = [input.until(0)?, input.until(0)?, input.until(0)?];
            for _ in modes.iter().filter(|mode| **mode != b"0") {
                self.other_objects.push(input.take(id_len)?);
            }
        }
        Some(())
    }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    fn until(&mut self, end: u8) -> Option<&'a [u8]> {
        let taken = self.take(self.0.find_byte(end)?)?;
        self.take(1).map(|_| taken)
    }

    fn flags(&mut self) -> Option<u16> {
        Some(u16::from_be_bytes(self.take(2)?.try_into().ok()?))
    }

    fn number(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.take(4)?.try_into().ok()?))
    }

    /// The "offset encoding" of gitformat-pack(5).
    fn offset(&mut self) -> Option<usize> {
        let mut value = 0_usize;
        loop {
            let byte = self.take(1)?[0];
            value = value.checked_add(usize::from(byte & 0x7f))?;
            if byte & 0x80 == 0 {
                return Some(value);
            }
            value = value.checked_add(1)?.checked_mul(0x80)?;
        }
    }
}
