//! Reading loose refs, and reading them again without opening the files that have not changed.
//!
//! Git replaces a ref's file and never writes into it, so its directory changes too.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{mem, panic, thread};

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, Stat, split_path};

use super::list::{RefFilter, RefLines, RefTarget, if_present, is_ref_name};

const MAX_FILE_BYTES: u64 = 8 << 10;
/// With this many files, a directory that has not changed vouches for them. In a smaller one, a
/// file that was edited by hand is noticed too.
const LARGE_DIR: usize = 256;
const MAX_THREADS: usize = 8;
/// Longer than a tick of the clock that a file system uses, if it has fractions of a second or not.
const FINE_TICK: Duration = Duration::from_millis(50);
const COARSE_TICK: Duration = Duration::from_secs(3);

/// A digest of a file's metadata. There is none while a change could leave that as it is.
type Stamp = Option<u64>;

/// The loose refs of a repository, as they were last read with one filter.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LooseRefs {
    dirs: BTreeMap<Bytes, Listing>,
    #[serde(skip)]
    news: usize,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Listing {
    stamp: Stamp,
    subdirs: Vec<Bytes>,
    /// The lines of a [`RefLines`], and the stamp of the file behind each.
    text: Bytes,
    stamps: Vec<Stamp>,
}

/// One directory that is being read.
struct Scan<'a> {
    dir: &'a Dir,
    now: Duration,
    /// The name, value and stamp of its refs at the last reading, in the order of their names.
    known: Vec<(&'a [u8], &'a [u8], Stamp)>,
}

impl LooseRefs {
    /// How many files the last reading opened, or would spare the next one from looking at.
    pub fn news(&self) -> usize {
        self.news
    }

    /// Returns the lines of a [`RefLines`].
    pub(super) fn read(&mut self, common_dir: &Path, wants: RefFilter<'_>) -> io::Result<Vec<u8>> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut earlier = mem::take(self).dirs;
        let mut text = Vec::new();
        let mut pending = vec![Bytes::from(&b"refs"[..])];
        while let Some(path) = pending.pop() {
            let Some(dir) = if_present(Dir::open(&common_dir.join(path.as_path())))? else {
                continue;
            };
            let stamp = stamp(&dir.own_stat()?, now);
            let mut listing = earlier.remove(&path).unwrap_or_default();
            if listing.stamps.len() < LARGE_DIR || stamp.is_none() || stamp != listing.stamp {
                let names = dir.names()?.into_iter().map(|last| path.join(&last));
                let names: Vec<_> = names.filter(|name| wants(name)).collect();
                let (read, opened) = Scan::new(&dir, now, &listing).read_all(&names)?;
                let vouches = read.stamps.len() >= LARGE_DIR && stamp.is_some();
                self.news += if vouches { read.stamps.len() } else { opened };
                listing = Listing { stamp, ..read };
            }
            text.extend_from_slice(&listing.text);
            pending.extend(listing.subdirs.iter().rev().cloned());
            self.dirs.insert(path, listing);
        }
        Ok(text)
    }
}

impl<'a> Scan<'a> {
    fn new(dir: &'a Dir, now: Duration, earlier: &'a Listing) -> Self {
        let lines = earlier.text.lines().zip(&earlier.stamps);
        let split = |(line, stamp): (&'a [u8], &Stamp)| {
            let space = line.find_byte(b' ')?;
            Some((&line[space + 1..], &line[..space], *stamp))
        };
        Self { dir, now, known: lines.filter_map(split).collect() }
    }

    /// Like [`Self::read`], on several threads if that pays.
    fn read_all(&self, names: &[Bytes]) -> io::Result<(Listing, usize)> {
        if names.len() < LARGE_DIR {
            return self.read(names);
        }
        let threads = thread::available_parallelism().map_or(1, |it| it.get().min(MAX_THREADS));
        thread::scope(|scope| {
            let shares = names.chunks(names.len().div_ceil(threads));
            let start =
                |share| thread::Builder::new().spawn_scoped(scope, move || self.read(share));
            let (mut all, mut text, mut opened) = (Listing::default(), Vec::new(), 0);
            for thread in shares.map(start).collect::<io::Result<Vec<_>>>()? {
                let (part, count) = thread.join().unwrap_or_else(|it| panic::resume_unwind(it))?;
                text.extend_from_slice(&part.text);
                all.subdirs.extend(part.subdirs);
                all.stamps.extend(part.stamps);
                opened += count;
            }
            Ok((Listing { text: text.into(), ..all }, opened))
        })
    }

    /// Reads the entries with the sorted full `names`. Also returns how many it had to open.
    fn read(&self, names: &[Bytes]) -> io::Result<(Listing, usize)> {
        let (mut listing, mut text, mut opened) = (Listing::default(), Vec::new(), 0);
        let mut known = self.known.iter().peekable();
        for name in names {
            while known.next_if(|known| known.0 < &name[..]).is_some() {}
            let (_, last) = split_path(name);
            let Some(stat) = self.dir.stat(last)? else { continue };
            let stamp = stamp(&stat, self.now);
            let is_same = |it: &&(&[u8], _, Stamp)| it.0 == &name[..] && it.2 == stamp;
            if let Some((_, value, Some(_))) = known.next_if(is_same) {
                RefLines::push_line(&mut text, name, value);
                listing.stamps.push(stamp);
            } else if stat.kind == Kind::Dir && is_ref_name(name) {
                listing.subdirs.push(name.clone());
            } else if stat.kind == Kind::File
                && is_ref_name(name)
                && let Some(target) = self.read_file(last)?
            {
                RefLines::push_line(&mut text, name, &target.to_value());
                listing.stamps.push(stamp);
                opened += 1;
            }
        }
        Ok((Listing { text: text.into(), ..listing }, opened))
    }

    fn read_file(&self, name: &[u8]) -> io::Result<Option<RefTarget>> {
        let Some(file) = if_present(self.dir.open_file(name))? else { return Ok(None) };
        let mut text = Vec::with_capacity(128);
        file.take(MAX_FILE_BYTES).read_to_end(&mut text)?;
        Ok(RefTarget::parse(&text))
    }
}

fn stamp(stat: &Stat, now: Duration) -> Stamp {
    let time = stat.changed.max(stat.modified);
    let tick = if time.nanos == 0 { COARSE_TICK } else { FINE_TICK };
    let age = now.checked_sub(Duration::new(time.seconds.try_into().ok()?, time.nanos))?;
    let mut hasher = DefaultHasher::new();
    (stat.id.inode, stat.size, stat.modified, stat.changed).hash(&mut hasher);
    (age > tick).then(|| hasher.finish())
}
