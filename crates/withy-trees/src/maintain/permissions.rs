//! Restoring the user's access to a directory that a sandbox or a tool has restricted.
//!
//! A restricted directory can be listed only after it is repaired. So the walk is top-down, and
//! records the original permissions of a directory's entries before it changes any of them.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use withy_os::raw::Bytes;
use withy_os::{Dir, Kind, Rights, Stat};

use crate::base::{Code, Context, Error, IoContext, Result, files};

const RECORDS: &str = "permission-repairs";

/// The report of a permission repair, or of its preview.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Repair {
    #[serde(rename = "folder")]
    pub directory: Bytes,
    /// How many files and directories were examined.
    pub entries: u64,
    /// The entries that the user lacks full access to. After a repair, the entries that it changed.
    pub closed: Vec<Closed>,
    /// The entries that are, or may be, outside the directory.
    pub skipped: Vec<PathIssue>,
    /// The entries that could not be read or changed.
    pub problems: Vec<PathIssue>,
    /// The file with the original permissions, if there was anything to change.
    pub record: Option<Bytes>,
}

/// An entry with its original permissions: a mode, or on Windows a security descriptor.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Closed {
    pub path: Bytes,
    pub original: String,
}

/// An entry that was left unchanged, and why.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct PathIssue {
    pub path: Bytes,
    pub reason: String,
}

struct Repairer<'a> {
    cx: &'a Context,
    changes: bool,
    device: u64,
    record: Option<File>,
    repair: Repair,
}

/// Examines everything below the absolute path `root`. If `changes` is set, grants the user full
/// access.
#[tracing::instrument(level = "debug", skip_all, fields(changes))]
pub(crate) fn repair_permissions(cx: &Context, root: &Path, changes: bool) -> Result<Repair> {
    let root = canonical_without_links(root)?;
    let Some(above) = root.parent() else {
        let message = format!("{} is the root of a volume", root.display());
        return Err(Error::refused(Code::TooWide, message).hint("name a directory in it"));
    };
    let (parent, name) = files::open_parent(&root).at("open", above)?;
    let Some(top) = parent.stat(name).at("read", &root)?.filter(|top| top.kind == Kind::Dir) else {
        return Err(Error::usage(Code::NoFolder, format!("{} is not a directory", root.display())));
    };
    let repair = Repair { directory: root.as_path().into(), ..Repair::default() };
    let mut repairer = Repairer { cx, changes, device: top.id.device, record: None, repair };
    let walked =
        repairer.visit(&parent, above, vec![(name.into(), Stat { is_mount: false, ..top })]);
    match (walked, &repairer.repair.record) {
        (Err(error), Some(record)) => {
            Err(error.note(format!("The original permissions are in {record}.")))
        }
        (walked, _) => walked.map(|()| repairer.repair),
    }
}

impl Repairer<'_> {
    /// Repairs the `entries` of `dir`, which is at `place`, and then their contents.
    fn visit(&mut self, dir: &Dir, place: &Path, entries: Vec<(Bytes, Stat)>) -> Result<()> {
        self.cx.git.cancel().check()?;
        let mut closed = Vec::new();
        let mut dirs = Vec::new();
        for (name, stat) in entries {
            let path = place.join(name.as_path());
            let outside = match stat.kind {
                Kind::Link => Some("it is a link"),
                _ if stat.is_mount || (stat.kind == Kind::Dir && stat.id.device != self.device) => {
                    Some("it is another volume")
                }
                Kind::File | Kind::Dir => None,
                _ => Some("it is not a file or directory"),
            };
            if let Some(reason) = outside {
                self.repair.skipped.push(PathIssue::new(&path, reason));
                continue;
            }
            self.repair.entries += 1;
            match dir.rights(&name, &stat) {
                Ok(rights) if rights.is_full() => {}
                Ok(rights) if rights.is_owned_by_other() => {
                    let reason =
                        "it belongs to another user; only that user or root can give it to you";
                    self.repair.problems.push(PathIssue::new(&path, reason));
                }
                Ok(_) if stat.kind == Kind::File && stat.links > 1 => {
                    let reason = "it has other hard links, which may be outside";
                    self.repair.skipped.push(PathIssue::new(&path, reason));
                }
                Ok(rights) => closed.push((name.clone(), rights)),
                Err(error) => self.add_problem(&path, "read its permissions", &error),
            }
            dirs.extend((stat.kind == Kind::Dir).then_some((name, path)));
        }
        self.grant_access(dir, place, &closed)?;
        for (name, path) in dirs {
            match dir.open_dir(&name).and_then(|inner| Ok((inner.names()?, inner))) {
                Ok((names, inner)) => {
                    let entries = self.stat_all(&inner, &path, names);
                    self.visit(&inner, &path, entries)?;
                }
                Err(error) => self.add_problem(&path, "read it", &error),
            }
        }
        Ok(())
    }

    fn stat_all(&mut self, dir: &Dir, path: &Path, names: Vec<Bytes>) -> Vec<(Bytes, Stat)> {
        let look = |name: Bytes| {
            let stat = dir.stat(&name);
            let noted = |error: &_| self.add_problem(&path.join(name.as_path()), "read it", error);
            let stat = stat.inspect_err(noted).ok()??;
            Some((name, stat))
        };
        names.into_iter().filter_map(look).collect()
    }

    fn grant_access(&mut self, dir: &Dir, place: &Path, closed: &[(Bytes, Rights)]) -> Result<()> {
        let describe = |(name, rights): &(Bytes, Rights)| Closed {
            path: place.join(name.as_path()).as_path().into(),
            original: rights.to_string(),
        };
        let originals: Vec<_> = closed.iter().map(describe).collect();
        if self.changes && !originals.is_empty() {
            self.save(&originals).cannot("save the original permissions")?;
        }
        for ((name, rights), original) in closed.iter().zip(originals) {
            match self.changes.then(|| dir.grant(name, rights)) {
                Some(Err(error)) => self.add_problem(original.path.as_path(), "change it", &error),
                _ => self.repair.closed.push(original),
            }
        }
        Ok(())
    }

    fn save(&mut self, originals: &[Closed]) -> io::Result<()> {
        let mut lines = Vec::new();
        for original in originals {
            serde_json::to_writer(&mut lines, original)?;
            lines.push(b'\n');
        }
        let record = self.record.take().map_or_else(|| self.create_record(), Ok)?;
        let record = self.record.insert(record);
        record.write_all(&lines)?;
        record.sync_all()
    }

    fn create_record(&mut self) -> io::Result<File> {
        let home = self.cx.home.path();
        let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
        let path = home.join(RECORDS);
        let name = format!("{time}-{}.jsonl", withy_os::random_name(6)?);
        withy_os::create_private_dir(&path)?;
        let dir = Dir::open(&path)?;
        let record = dir.create_file(name.as_bytes(), 0o600)?;
        dir.sync().and_then(|()| Dir::open(home)?.sync())?;
        self.repair.record = Some(path.join(name).as_path().into());
        Ok(record)
    }

    fn add_problem(&mut self, path: &Path, action: &str, error: &io::Error) {
        self.repair.problems.push(PathIssue::new(path, format!("cannot {action}: {error}")));
    }
}

impl PathIssue {
    fn new(path: &Path, reason: impl Into<String>) -> Self {
        Self { path: path.into(), reason: reason.into() }
    }
}

/// Returns the canonical form of `path`. Refuses if any component is a link.
fn canonical_without_links(path: &Path) -> Result<PathBuf> {
    // Check each component, since a trailing `/` or `/.` would hide a link.
    let mut way = PathBuf::new();
    for name in path.components() {
        way.push(name);
        if way.has_root() && way.symlink_metadata().at("find", &way)?.is_symlink() {
            let refusal = Error::refused(Code::Link, format!("{} is a link", way.display()));
            return Err(match withy_os::real_path(path) {
                Ok(real) => refusal.hint(format!("if you mean {}, name that", real.display())),
                Err(_) => refusal,
            });
        }
    }
    // Resolve only the parent, since the directory itself may be inaccessible.
    match way.parent().zip(way.file_name()) {
        Some((parent, name)) => withy_os::real_path(parent).map(|parent| parent.join(name)),
        None => withy_os::real_path(&way),
    }
    .at("find", path)
}
