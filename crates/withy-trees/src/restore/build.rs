//! Writing a snapshot's files and git data to temporary paths, reusing a spare if one fits.

use std::fs;
use std::path::Path;
use std::time::UNIX_EPOCH;

use withy_git::{Git, IndexedFile, Oid, Restamp, restamp};
use withy_os::{Dir, LogFailure};
use withy_store::{Proof, TreeRecord};

use super::{Built, Restoration, plan};
use crate::admit::Need;
use crate::beside::beside;
use crate::create::Weight;
use crate::snapshot::{Birth, Manifest, Overlap, Unpacked, backup, lfs, unpack};
use crate::spare::Leftovers;
use crate::vault::Vault;
use crate::{Error, IoContext, Lease, Result, Snapshot, Trees, files};

/// A snapshot to restore, with its manifest and the store that has its content.
#[derive(Debug, Clone, Copy)]
pub(super) struct Saved<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) manifest: &'a Manifest,
    pub(super) vault: &'a Vault,
}

impl Trees {
    #[tracing::instrument(name = "build_restore", level = "debug", skip_all, fields(tree = %record.id))]
    pub(super) fn build(
        &self,
        lease: &Lease,
        record: &TreeRecord,
        restoration: &Restoration,
        saved: Saved<'_>,
    ) -> Result<(Built, Leftovers)> {
        let Saved { manifest, vault, .. } = saved;
        let git = self.git_for(lease).in_git_dir(&record.repo);
        let (folder, admin) = (restoration.folder(record), restoration.admin(record));
        let explain = |error| plan::explain_missing(error, &git, &saved.snapshot.tree);
        backup::load(self, &git, &record.repo, saved.snapshot, vault).map_err(explain)?;
        plan::require_objects(&git, manifest).map_err(explain)?;
        // An adopted tree's parent directory is the user's, and keeps its mode.
        if let Some(parent) = folder.parent().filter(|parent| !parent.is_dir()) {
            withy_os::create_private_dir(parent).at("create a folder for", &record.path)?;
        }
        files::create_parent(&admin)?;
        let birth: Option<Birth> = manifest
            .birth
            .map(|digest| vault.value(digest))
            .transpose()
            .cannot("read the snapshot")?;

        let tracked = birth.as_ref().map_or(Weight::default(), Birth::weight);
        let git = git.in_worktree(&record.repo, &folder);
        // A rewind takes no spare: a reverted file must look newer than the current build caches.
        let from_spare = birth.as_ref().filter(|_| restoration.replaces.is_none());
        let (unpacked, leftovers) = match from_spare
            .and_then(|birth| self.unpack_into_spare(record, &folder, birth, saved, &git))
        {
            Some(both) => both,
            None => {
                let bytes = tracked.bytes.saturating_add(saved.snapshot.bytes);
                files::remove_folder(&folder)?;
                let _room = self.admit_for(record, bytes)?;
                let root = fs::create_dir(&folder)
                    .and_then(|()| Dir::open(&folder))
                    .at("create", &folder)?;
                (
                    unpack(manifest, birth.as_ref(), (&root, None), &git, vault)
                        .map_err(explain)?,
                    None,
                )
            }
        };
        self.want_spares(&record.repository(), tracked);
        let (reborn, is_indexed) = beside(
            || {
                birth
                    .as_ref()
                    .map(|birth| birth.again(&unpacked.scan, &unpacked.born, vault))
                    .transpose()
            },
            || {
                manifest.admin.unpack(&admin, vault)?;
                birth
                    .as_ref()
                    .map_or(Ok(false), |birth| update_index(&admin.join("index"), birth, &unpacked))
            },
        );
        let is_indexed = is_indexed?;
        // `git refs migrate` may have run while the tree was removed.
        git.adopt_ref_format(&admin, &record.repo, &record.base).map_err(|error| {
            Error::from(error)
                .note("The repository's ref format has changed since the snapshot.")
                .hint("restore it with git 2.48 or newer")
        })?;
        lfs::restore(&manifest.lfs, &git, &record.repo, vault)?;

        let id = unpacked.scan.root.own_stat().at("read", &folder)?.id;
        let token = match (&restoration.fork, &record.proof) {
            (None, Some(proof)) => proof.token.clone(),
            _ => crate::create::new_token()?,
        };
        let name = if restoration.fork.is_some() {
            record.name.as_str().as_bytes().into()
        } else {
            manifest.admin.name.clone()
        };
        let birth = reborn?.zip(birth.as_ref().map(|birth| birth.commit.clone()));
        let proof = Proof { admin: name, token, folder: id };
        Ok((Built { proof, birth, is_indexed }, leftovers))
    }

    /// Unpacks the snapshot into a spare at `path`. On any failure, returns `None` and may leave
    /// files there.
    fn unpack_into_spare<'a>(
        &self,
        record: &TreeRecord,
        folder: &Path,
        birth: &'a Birth,
        Saved { snapshot, manifest, vault }: Saved<'_>,
        git: &Git,
    ) -> Option<(Unpacked<'a>, Leftovers)> {
        let (parent, repo) = (&folder.with_file_name(""), &record.repo);
        let spare = self.find_spare(repo, parent)?;
        let mut overlap = Overlap::find(birth, &manifest.as_born, spare.birth(vault)?)?;
        let lacking = birth.weight().bytes.saturating_sub(overlap.weight().bytes);
        let bytes =
            (spare.bytes_to_write(Weight::default()) + lacking).saturating_add(snapshot.bytes);
        let _room = self.find_room(Need { folder: parent, repo, bytes }).ok()?.ok()?;
        let (mut provided, written) = self.take_spare_files(spare, folder, vault, &mut overlap)?;

        // Keep only what is already correct: a crash may prevent the tree from being provisioned
        // again.
        let had = self.provided(&snapshot.tree).or_debug("cannot read the provisioned files")?;
        let paths = provided.bundles.iter().map(|bundle| bundle.path.clone());
        let paths =
            paths.filter(|path| manifest.skipped.contains(path) && had.bundle(path).is_some());
        let wanted = self.select_paths(&record.source, paths.collect()).unwrap_or_default().wanted;
        let root = Dir::open(folder).or_debug("cannot open the spare")?;
        provided.retain_whole(&wanted, &root);
        overlap.leave = provided.bundles.iter().map(|bundle| bundle.path.clone()).collect();
        let unpacked = unpack(manifest, Some(birth), (&root, Some(&overlap)), git, vault)
            .or_debug("cannot restore into the spare")?;
        Some((unpacked, Some((provided, written))))
    }
}

/// Updates the restored index at `path` with the stat data of the files known to equal their blobs.
/// Returns whether so little is left that the index needs no refresh.
fn update_index(
    path: &Path,
    birth: &Birth,
    Unpacked { scan, born }: &Unpacked<'_>,
) -> Result<bool> {
    let Some(bytes) = files::if_present(withy_os::file::read(path)).at("read", path)? else {
        return Ok(false);
    };
    let written = path.metadata().and_then(|index| index.modified()).at("read", path)?;
    let second = written.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let (mut known, mut unknown) = (Weight::default(), Weight::default());
    let mut cursor = scan.cursor();
    let decide = |file: &IndexedFile<'_>| {
        let position = cursor.advance_to(&file.path);
        let is_blob = |&at: &usize| born[at].is_some_and(|born| birth.object(born) == file.object);
        let weight = Weight::of_file(position.map_or(0, |at| scan.found[at].stat.size));
        if let Some(at) = position.filter(is_blob) {
            known = known + weight;
            return Restamp::To(scan.found[at].stat);
        }
        unknown = unknown + weight;
        // Rewriting the index advances its mtime, which must not hide an edit made in the same
        // second as the original.
        if file.stat.modified().seconds.unsigned_abs() >= second {
            Restamp::Unknown
        } else {
            Restamp::Keep
        }
    };
    let Some(new) = restamp(&bytes, Oid::raw_len(&birth.commit), decide) else { return Ok(false) };
    // A read-only index is left as it is.
    match withy_os::file::write(path, new) {
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => Ok(false),
        written => written.at("write", path).map(|()| unknown.bytes < known.bytes / 100),
    }
}
