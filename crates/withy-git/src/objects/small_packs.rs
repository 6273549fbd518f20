//! Merging the small packs that Withy has left in a repository. Each slows git down, and 50 make it
//! repack everything.

use std::io;
use std::path::Path;

use withy_os::Dir;

use crate::{Error, Git, Oid, Result};

const MAX_PACKS: usize = 8;
/// Larger ones are left for `git gc`, since merging copies them.
const MAX_PACK_BYTES: u64 = 16 << 20;

impl Git {
    /// Merges the released packs whose names begin with `family`, if there are many. Ids are as long
    /// as `sample`. Any number of processes may do this at once, and git may repack meanwhile: a
    /// pack is deleted only once a new one has all its objects.
    pub fn merge_packs(&self, common_dir: &Path, family: &str, sample: &Oid) -> Result<()> {
        let place = common_dir.join("objects/pack");
        let failed = |source| Error::Io { place: place.clone(), source };
        let dir = Dir::open(&place).map_err(failed)?;
        let names = dir.names().map_err(failed)?;
        // That index names packs, and `git maintenance`, which writes it, merges them itself.
        if names.iter().any(|name| name.starts_with(b"multi-pack-index")) {
            return Ok(());
        }
        let file = |stem: &str, extension: &str| place.join(format!("{stem}.{extension}"));
        let stems = names.iter().filter_map(|name| str::from_utf8(name).ok()?.strip_suffix(".idx"));
        let stems: Vec<_> = stems
            .filter(|stem| stem.starts_with(family) && !file(stem, "keep").exists())
            .filter(|stem| file(stem, "pack").metadata().is_ok_and(|it| it.len() < MAX_PACK_BYTES))
            .collect();
        if stems.len() < MAX_PACKS {
            return Ok(());
        }
        let mut objects = Vec::new();
        for stem in &stems {
            let index = withy_os::file::read(file(stem, "idx")).map_err(failed)?;
            let listed = listed_in(&index, sample.raw_len());
            objects.extend(listed.ok_or_else(|| failed(io::ErrorKind::InvalidData.into()))?);
        }
        let name = format!("{family}-{}", withy_os::random_name(12).map_err(failed)?);
        self.pack_listed(&objects, &place.join(name))?;
        dir.sync().map_err(failed)?;
        for stem in stems {
            // Git finds a pack by its index. Another process may have been quicker.
            ["idx", "pack", "rev"].iter().for_each(|it| drop(std::fs::remove_file(file(stem, it))));
        }
        Ok(())
    }
}

/// Returns the objects of a pack index of version 2; see gitformat-pack(5).
fn listed_in(index: &[u8], id_bytes: usize) -> Option<Vec<Oid>> {
    let (counts, ids) = index.strip_prefix(b"\xfftOc\0\0\0\x02")?.split_at_checked(256 * 4)?;
    let count = u32::from_be_bytes(*counts.last_chunk()?) as usize;
    ids.get(..count.checked_mul(id_bytes)?)?.chunks(id_bytes).map(Oid::from_raw).collect()
}
