//! Keeping the objects that a private git directory borrows, even if the user deletes their refs
//! and runs `git gc`.

use std::collections::BTreeSet;

use withy_git::{Oid, RefList, RefTarget};

use super::site::{Site, Start};
use crate::base::Result;
use crate::tree::{Kept, RefOrigin};

/// Pins what `refs` point at, and what earlier turns have fetched. Drops those of `refs` whose
/// objects are missing.
pub(super) fn pin(site: &Site<'_>, refs: &mut RefList, kept: &Kept) -> Result<Vec<Oid>> {
    // The base has a pin already.
    let base = &site.record.base;
    let fetched = kept.refs.iter().filter(|kept| kept.origin != RefOrigin::Made);
    let tips: BTreeSet<_> =
        refs.values().chain(fetched.map(|it| &it.target)).filter_map(RefTarget::object).collect();
    let tips: Vec<_> = tips.into_iter().filter(|tip| *tip != base).cloned().collect();
    if tips.is_empty() {
        return Ok(tips);
    }
    let present = BTreeSet::from_iter(site.git.present(&tips)?);
    refs.retain(|_, target| target.object().is_none_or(|it| it == base || present.contains(it)));
    site.git.pin_all_unsynced(&prefix(site), &present)?;
    Ok(present.into_iter().collect())
}

pub(super) fn release(site: &Site<'_>, start: Option<&Start>) -> Result<()> {
    let Some(start) = start else { return Ok(site.git.unpin(&prefix(site))?) };
    let names: Vec<_> = start.pins.iter().map(|pin| format!("{}/{pin}", prefix(site))).collect();
    Ok(site.git.drop_pins(&names)?)
}

fn prefix(site: &Site<'_>) -> String {
    format!("refs/withy/trees/{}/private", site.record.id)
}
