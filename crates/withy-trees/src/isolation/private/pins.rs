//! Keeping the objects that a private git directory borrows, even if the user deletes their refs
//! and runs `git gc`.

use withy_git::{Oid, RefLines};
use withy_os::Dir;

use super::files;
use super::site::{Site, Start};
use crate::base::{IoContext, Result};
use crate::isolation::tips::{PinRequest, pack_owner};
use crate::tree::{Kept, RefOrigin};

/// Keeps what `refs` point at, and what earlier turns have fetched. Drops those of `refs` whose
/// objects are missing. Returns the objects that have a pin.
pub(super) fn pin(
    site: &Site<'_>,
    dir: &Dir,
    refs: &mut RefLines,
    kept: &Kept,
) -> Result<Vec<Oid>> {
    let fetched = kept.refs.iter().filter(|kept| kept.origin != RefOrigin::Made);
    let fetched: Vec<_> = fetched.filter_map(|kept| kept.target.object()).collect();
    let request = PinRequest {
        cache: "all",
        extra: &fetched,
        safe: Some(&site.record.base),
        prefix: &prefix(site),
        owner: &pack_owner(&site.record.id),
    };
    let pinned = site.tips().pin(refs, &request)?;
    for (name, content) in &pinned.tag_files {
        let path = [b"objects/pack/", &name[..]].concat();
        // A job's `git gc` would drop the tags that it can borrow for now.
        let keep = path.strip_suffix(b".pack").map(|stem| [stem, b".keep"].concat());
        files::write(dir, &path, content)
            .and_then(|()| keep.map_or(Ok(()), |keep| files::write(dir, &keep, b"")))
            .at("write", &site.git_dir)?;
    }
    Ok(pinned.pins.into_iter().collect())
}

pub(super) fn release(site: &Site<'_>, start: Option<&Start>) -> Result<()> {
    let Some(start) = start else { return Ok(site.git.unpin(&prefix(site))?) };
    let names: Vec<_> = start.pins.iter().map(|pin| format!("{}/{pin}", prefix(site))).collect();
    Ok(site.git.drop_pins(&names)?)
}

fn prefix(site: &Site<'_>) -> String {
    format!("refs/withy/trees/{}/private", site.record.id)
}
