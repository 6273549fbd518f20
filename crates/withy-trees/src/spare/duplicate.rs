//! Making a spare from a template: by a snapshot of its subvolume, or by cloning each file.

use std::fs;

use withy_git::{IndexFile, IndexedFile, Restamp, restamp};
use withy_os::Copier;

use super::{Held, Spare, Stock};
use crate::copy::{Item, copy};
use crate::provide::RECORD;
use crate::snapshot::{Scan, Walk};
use crate::vault::{Digest, Vault};
use crate::{Code, Error, IoContext, Result, Trees, crash, files};

impl Trees {
    /// Makes a complete copy of `template`, without marking it ready.
    #[tracing::instrument(name = "duplicate_template", level = "debug", skip_all)]
    pub(super) fn duplicate(&self, template: &Spare) -> Result<Spare> {
        let original = &template.held.shelved;
        let held = self.begin_spare(
            original.place.repo.as_path(),
            &original.folder().with_file_name(""),
            false,
        )?;
        let fill = || {
            let birth = match template.stock.folder.subvolume {
                Some(_) => snapshot(template, &held)?,
                None => self.clone_files(template, &held)?,
            };
            crash::point("spare.duplicated");
            let record = held.shelved.data.join(RECORD);
            files::if_present(fs::copy(original.data.join(RECORD), &record))
                .at("write", &record)?;
            let folder = held.shelved.open()?.own_stat().at("read", held.shelved.folder())?.id;
            Ok(Stock { folder, birth, ..template.stock.clone() })
        };
        match fill() {
            Ok(stock) => Ok(Spare { held, stock }),
            Err(error) => self.discard_spare(held).and(Err(error)),
        }
    }

    /// Clones each file. The clones have new inodes and ctimes, so their index and stat cache must
    /// be updated. Otherwise git would read every file, which takes longer than a checkout.
    fn clone_files(&self, template: &Spare, copy_of_it: &Held) -> Result<Digest> {
        let (original, new) = (&template.held.shelved, &copy_of_it.shelved);
        let (from, id_len) = (original.open()?, template.stock.commit.raw_len());
        let spoiled = || Error::failed(Code::Changed, "the template has been changed");
        let index = withy_os::file::read(original.index()).at("read", &original.index())?;
        let before = Scan::new(&from, Walk::default()).at("read", original.folder())?.whole()?;
        let files = IndexFile::parse(&index, id_len).ok_or_else(spoiled)?.files;
        let mut cursor = before.cursor();
        for file in files.iter().filter(|file| file.object.is_some()) {
            cursor
                .advance_to(&file.path)
                .filter(|&at| file.stat.matches(&before.found[at].stat))
                .ok_or_else(spoiled)?;
        }

        fs::create_dir(new.folder()).at("create", new.folder())?;
        let items = before.found.into_iter().skip(1);
        let items: Vec<_> =
            items.filter_map(|found| Item::new(found.path, &found.stat, found.target)).collect();
        let (to, copier) = (new.open()?, Copier::new().cannot("read the umask")?);
        copy(&items, b"", (&from, &to), &copier, self.git.cancel())?;

        let after = Scan::new(&to, Walk::default()).at("read", new.folder())?.whole()?;
        let mut cursor = after.cursor();
        let decide = |file: &IndexedFile<'_>| {
            let position = file.object.and(cursor.advance_to(&file.path));
            position.map_or(Restamp::Keep, |at| Restamp::To(after.found[at].stat))
        };
        withy_os::file::write(new.index(), restamp(&index, id_len, decide).ok_or_else(spoiled)?)
            .at("write", &new.index())?;
        let vault = Vault::open(&self.home)?;
        let birth = template.birth(&vault).ok_or_else(spoiled)?;
        birth.again(&after, &birth.match_up(&after, |_, _| true), &vault)
    }
}

/// Snapshots the subvolume. That keeps every inode and ctime, so the index and the stat cache stay
/// valid.
fn snapshot(template: &Spare, copy_of_it: &Held) -> Result<Digest> {
    let (original, new) = (&template.held.shelved, &copy_of_it.shelved);
    let from = original.open()?;
    let made = files::open_parent(new.folder())
        .and_then(|(parent, name)| parent.create_snapshot(name, &from));
    made.at("create", new.folder())?;
    files::copy_with_time(&original.index(), &new.index()).at("write", &new.index())?;
    Ok(template.stock.birth)
}
