//! Making a spare from a template: by a snapshot of its subvolume, or by cloning each file.

use std::fs;

use withy_git::{IndexFile, IndexedFile, Restamp, restamp};
use withy_os::Copier;

use super::pool::{LockedSpare, Spare, SpareState, begin_spare, discard_spare};
use crate::base::{Code, Context, Error, IoContext, Item, Result, copy, crash, files};
use crate::provision::include::RECORD;
use crate::snapshot::{self, Digest, ObjectStore, Scan, ScanOptions};

/// Makes a complete copy of `template`, without marking it ready.
#[tracing::instrument(name = "duplicate_template", level = "debug", skip_all)]
pub(super) fn duplicate(cx: &Context, template: &Spare) -> Result<Spare> {
    let original = &template.locked.entry;
    let locked = begin_spare(
        cx,
        original.location.repo.as_path(),
        &original.path().with_file_name(""),
        false,
    )?;
    let fill = || {
        let stat_cache = match template.state.dir_id.subvolume {
            Some(_) => snapshot_subvolume(template, &locked)?,
            None => clone_files(cx, template, &locked)?,
        };
        crash::point("spare.duplicated");
        let record = locked.entry.data.join(RECORD);
        files::if_present(fs::copy(original.data.join(RECORD), &record)).at("write", &record)?;
        let dir_id = locked.entry.open()?.own_stat().at("read", locked.entry.path())?.id;
        Ok(SpareState { dir_id, stat_cache, ..template.state.clone() })
    };
    match fill() {
        Ok(state) => Ok(Spare { locked, state }),
        Err(error) => discard_spare(&cx.home, locked).and(Err(error)),
    }
}

/// Clones each file. The clones have new inodes and ctimes, so their index and stat cache must be
/// updated. Otherwise git would read every file, which takes longer than a checkout.
fn clone_files(cx: &Context, template: &Spare, target: &LockedSpare) -> Result<Digest> {
    let original = &template.locked.entry;
    let new = &target.entry;
    let from = original.open()?;
    let id_len = template.state.commit.raw_len();
    let changed = || Error::failed(Code::Changed, "the template has been changed");
    let index = withy_os::file::read(original.index()).at("read", &original.index())?;
    let before =
        Scan::new(&from, ScanOptions::default()).at("read", original.path())?.require_complete()?;
    let files = IndexFile::parse(&index, id_len).ok_or_else(changed)?.files;
    let mut cursor = before.cursor();
    for file in files.iter().filter(|file| file.object.is_some()) {
        cursor
            .advance_to(&file.path)
            .filter(|&at| file.stat.matches(&before.entries[at].stat))
            .ok_or_else(changed)?;
    }

    fs::create_dir(new.path()).at("create", new.path())?;
    let items = before.entries.into_iter().skip(1);
    let items: Vec<_> =
        items.filter_map(|entry| Item::new(entry.path, &entry.stat, entry.target)).collect();
    let to = new.open()?;
    let copier = Copier::new().cannot("read the umask")?;
    copy(&items, b"", (&from, &to), &copier, cx.git.cancel())?;

    let after =
        Scan::new(&to, ScanOptions::default()).at("read", new.path())?.require_complete()?;
    let mut cursor = after.cursor();
    let decide = |file: &IndexedFile<'_>| {
        let position = file.object.and(cursor.advance_to(&file.path));
        position.map_or(Restamp::Keep, |at| Restamp::To(after.entries[at].stat))
    };
    withy_os::file::write(new.index(), restamp(&index, id_len, decide).ok_or_else(changed)?)
        .at("write", &new.index())?;
    let object_store = ObjectStore::open(&cx.home)?;
    let stat_cache = template.stat_cache(&object_store).ok_or_else(changed)?;
    let cached = snapshot::match_stat_cache(&stat_cache, &after, |_, _| true);
    snapshot::save_stat_cache_of_copy(&stat_cache, &after, &cached, &object_store)
}

/// Snapshots the subvolume. That keeps every inode and ctime, so the index and the stat cache stay
/// valid.
fn snapshot_subvolume(template: &Spare, target: &LockedSpare) -> Result<Digest> {
    let original = &template.locked.entry;
    let new = &target.entry;
    let from = original.open()?;
    let made = files::open_parent(new.path())
        .and_then(|(parent, name)| parent.create_snapshot(name, &from));
    made.at("create", new.path())?;
    files::copy_with_time(&original.index(), &new.index()).at("write", &new.index())?;
    Ok(template.state.stat_cache)
}
