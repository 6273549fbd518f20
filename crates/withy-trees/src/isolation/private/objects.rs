//! The objects of a private git directory: borrowed from the repository, and then moved there.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use withy_git::{Git, IndexFile, Oid};
use withy_os::Dir;
use withy_os::raw::Bytes;

use super::site::Site;
use crate::base::{IoContext, Result, crash, files};
use crate::isolation::tips::{TAG_PACK, pack_owner};
use crate::snapshot::backup::bundle_file;
use crate::snapshot::ids_in_file;
use crate::tree::{KEPT_BUNDLE, Kept};

/// The objects that the tree's own files have come to name.
#[derive(Debug, Default)]
pub(super) struct Mentioned {
    pub(super) in_index: BTreeSet<Oid>,
    /// These may be abbreviated, or no ids at all.
    pub(super) elsewhere: BTreeSet<String>,
}

/// Lets the private git directory read the repository's objects.
pub(super) fn borrow(site: &Site<'_>) -> Result<()> {
    git(site).map(drop)
}

/// Returns a git that has the private objects, and all else from the repository. With the
/// repository's list of shallow commits, it notices history that a shallow fetch has left out.
/// That list never changes: a commit added to it would cut the user's own history there.
pub(super) fn git(site: &Site<'_>) -> Result<Git> {
    Ok(site.git.with_scratch_objects(&site.git_dir.join("objects"), &site.record.repo)?)
}

/// Gives the private git directory its own copy of the kept objects, which no ref of the
/// repository protects.
pub(super) fn load_kept(site: &Site<'_>, admin: &Path) -> Result<()> {
    let bundle = admin.join(KEPT_BUNDLE);
    if !files::exists(&bundle)? {
        return Ok(());
    }
    git(site)?.unbundle(&bundle)?;
    // A job's `git gc` would drop those that it can borrow for now.
    let packs = site.git_dir.join("objects/pack");
    let keep = |dir: Dir| {
        let mut names = dir.names()?;
        names.retain(|name| !name.starts_with(TAG_PACK.as_bytes()));
        let mut stems = names.iter().filter_map(|name| name.strip_suffix(b".pack"));
        stems.try_for_each(|stem| dir.create_file(&[stem, b".keep"].concat(), 0o644).map(drop))
    };
    Dir::open(&packs).and_then(keep).at("write", &packs)
}

/// Writes the bundle of `kept`, whose objects must be in the repository.
pub(super) fn save_kept(site: &Site<'_>, admin: &Path, kept: &Kept) -> Result<()> {
    let wanted = kept.objects();
    let bundle = admin.join(KEPT_BUNDLE);
    bundle_file::write_with_refs(&site.git, &bundle, &kept.bundled(), &wanted, &site.record.base)
}

/// Finds the ids in the files that were `written` in `git_dir`. Of an index, takes only those that the one in
/// `admin` lacks.
pub(super) fn mentioned(
    site: &Site<'_>,
    admin: &Path,
    git_dir: &Path,
    written: &[Bytes],
) -> io::Result<Mentioned> {
    let sample = &site.record.base;
    let mut mentioned = Mentioned::default();
    for path in written {
        let bytes = withy_os::file::read(git_dir.join(path.as_path()))?;
        if &path[..] == b"index" || path.starts_with(b"sharedindex.") {
            let index = IndexFile::parse(&bytes, sample.raw_len())
                .ok_or_else(|| io::Error::other("its index is damaged"))?;
            let old = withy_os::file::read(admin.join("index")).unwrap_or_default();
            let old = IndexFile::parse(&old, sample.raw_len()).unwrap_or_default();
            let known: foldhash::HashSet<_> = old.objects().collect();
            let new = index.objects().filter(|object| !known.contains(object));
            mentioned.in_index.extend(new.filter_map(Oid::from_raw));
        } else {
            mentioned.elsewhere.extend(ids_in_file(path, &bytes, sample));
        }
    }
    // The index of a partial clone may name files that were never fetched.
    if !mentioned.in_index.is_empty() && !promisor_packs(&site.record.repo).is_empty() {
        let in_index = std::mem::take(&mut mentioned.in_index);
        mentioned.elsewhere.extend(in_index.iter().map(Oid::to_string));
    }
    Ok(mentioned)
}

/// Gives a partial clone what was fetched from its remote. In an ordinary pack, these objects would
/// need all those that they refer to.
pub(super) fn import_promised(site: &Site<'_>) -> Result<()> {
    let (repo, packs) = (&site.record.repo, promisor_packs(&site.git_dir));
    if packs.is_empty() || !site.git.config()?.is_partial_clone() {
        return Ok(());
    }
    let owner = pack_owner(&site.record.id);
    for pack in &packs {
        site.git.import_promisor_pack(repo, &owner, pack)?;
        crash::point("private.promised");
    }
    Ok(())
}

fn promisor_packs(git_dir: &Path) -> Vec<PathBuf> {
    let entries = git_dir.join("objects/pack").read_dir().into_iter().flatten().flatten();
    let marks =
        entries.map(|it| it.path()).filter(|it| it.extension() == Some("promisor".as_ref()));
    marks.map(|mark| mark.with_extension("pack")).filter(|pack| pack.is_file()).collect()
}

/// Copies the objects called `names` into the repository, with all that they reach beyond `known`.
/// Returns those that are now there. The others are missing, or some of their history is.
pub(super) fn import(
    site: &Site<'_>,
    names: &BTreeSet<&str>,
    known: &[Oid],
) -> Result<BTreeSet<Oid>> {
    if names.is_empty() {
        return Ok(BTreeSet::new());
    }
    let git = git(site)?;
    let found = git.look_up(&Vec::from_iter(names))?.into_iter().flatten();
    let mut wanted: Vec<_> = found.map(|object| object.oid).collect();
    let import = |wanted: &[Oid]| {
        git.import_objects(
            &site.git,
            &site.record.repo,
            &pack_owner(&site.record.id),
            (wanted, known),
        )
    };
    if !import(&wanted)? {
        wanted = with_history(&git, &wanted, known)?;
        if !import(&wanted)? {
            wanted.clear();
        }
    }
    Ok(wanted.into_iter().collect())
}

/// Lets `git gc` have the imported objects, to which refs now lead.
pub(super) fn release(site: &Site<'_>) -> Result<()> {
    site.tips().release_packs(&pack_owner(&site.record.id), &site.record.base)
}

/// Returns those of `wanted` whose history is whole, by bisection.
fn with_history(git: &Git, wanted: &[Oid], known: &[Oid]) -> Result<Vec<Oid>> {
    if git.has_history(wanted, known)? {
        return Ok(wanted.into());
    }
    if wanted.len() <= 1 {
        return Ok(Vec::new());
    }
    let (first, second) = wanted.split_at(wanted.len() / 2);
    Ok([with_history(git, first, known)?, with_history(git, second, known)?].concat())
}
