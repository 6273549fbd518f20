//! Moving a built restore into its place. Each step does nothing once it has been done.

use std::fs;
use std::path::Path;

use bstr::ByteSlice;
use withy_git::Git;
use withy_os::{Dir, split_path};
use withy_store::{EventKind, Proof, TreeRecord, TreeState};

use super::{Built, Fork, Restoration};
use crate::create::{base_pin, lock_reason};
use crate::owned::{TOKEN_FILE, admin_path, own_branch};
use crate::snapshot::{Branch, Manifest};
use crate::trash::{Trash, aside};
use crate::vault::Vault;
use crate::{Context, DroppedKind, Error, Lease, Result, Trees, crash, files, gitlink};

impl Trees {
    /// The point of no return: the records say that the tree is the restored one.
    pub(super) fn turn_to_placing(
        &self,
        record: &TreeRecord,
        restoration: &Restoration,
        manifest: &Manifest,
    ) -> Result<()> {
        if files::exists(&record.path)? {
            return Err(Error::refused(
                "occupied",
                format!("something else is at {}", record.path.display()),
            ));
        }
        Ok(self.store.transaction(|| {
            if let Some(trash) = &restoration.replaces {
                self.store.set_trash(&trash.id, &record.id, trash)?;
            }
            let state = if manifest.is_complete { TreeState::Ready } else { TreeState::Incomplete };
            self.store.set_tree_state(&record.id, state)?;
            self.store.set_removal(&record.id, None)?;
            self.store.set_intent(&record.id, &restoration.intent())
        })?)
    }

    pub(super) fn place(
        &self,
        lease: &Lease,
        record: &TreeRecord,
        mut restoration: Restoration,
        mut built: Built,
    ) -> Result<()> {
        let vault = Vault::open(&self.home)?;
        let manifest: Manifest = vault.value(restoration.manifest).cannot("read the snapshot")?;
        let git = self.git_for(lease).to_the_end().in_git_dir(&record.repo);
        let (folder, admin) = (restoration.folder(record), restoration.admin(record));
        if let Some(trash) = &restoration.replaces {
            self.unregister(&git, record, trash)?;
            self.carry_caches_over(record, trash, &folder)?;
            crash::point("restore.unregistered");
        }

        let administering = self.administer(&git, &record.repo)?;
        git.pin(&base_pin(&record.id), &record.base)?;
        move_branches(&git, record, &restoration, &manifest)?;
        crash::point("restore.branches");
        if files::exists(&admin)? {
            if files::exists(&admin_path(record, &built.proof))? {
                built.proof.admin = format!("{}-{}", record.name, restoration.id).as_bytes().into();
                restoration.built = Some(built.clone());
                self.begin(lease, &restoration.intent())?;
            }
            relink(&git, record, &built.proof, &restoration, &manifest, &vault)?;
            files::create_parent(&admin_path(record, &built.proof))?;
            files::rename(&admin, &admin_path(record, &built.proof))?;
            crash::point("restore.registered");
        }
        if files::exists(&folder)? {
            files::rename(&folder, &record.path)?;
            crash::point("restore.placed");
        }
        if record.path == manifest.path.as_path() {
            restore_guests(record, &restoration, &manifest, &vault)?;
        }
        drop(administering);

        // Only a matter of speed: with the old stat data, git would read every file every time.
        let _ = git.in_worktree(&admin_path(record, &built.proof), &record.path).refresh_index();
        self.set_birth(&record.id, built.birth)?;
        self.set_proof(record, &built.proof)?;
        let text = format!("from the snapshot {}", restoration.snapshot);
        self.finish(lease, || Ok(self.store.add_event(&record.id, EventKind::Restored, &text)?))
    }

    /// A rewind is about work: the caches of the present go on into the rewound tree.
    fn carry_caches_over(&self, record: &TreeRecord, trash: &Trash, to: &Path) -> Result<()> {
        let (Some(present), Ok(from), Ok(to)) = (
            self.find_snapshot(&record.id, &trash.id)?,
            Dir::open(trash.folder.as_path()),
            Dir::open(to),
        ) else {
            return Ok(());
        };
        let skipped = self.manifest(&present, &Vault::open(&self.home)?)?.skipped;
        // One with a repository in it is part of the snapshot, and must stay to be compared.
        let caches = present.dropped.iter().filter(|dropped| {
            dropped.kind == DroppedKind::Cache && skipped.contains(&dropped.path)
        });
        for (folder, name) in caches.map(|cache| split_path(&cache.path)) {
            // A cache that has no place there is simply dropped.
            let _ =
                from.descend(folder).and_then(|from| from.rename(name, &to.descend(folder)?, name));
        }
        Ok(())
    }
}

fn move_branches(
    git: &Git,
    record: &TreeRecord,
    restoration: &Restoration,
    manifest: &Manifest,
) -> Result<()> {
    for planned in &restoration.moves {
        let (name, from, to) = (&planned.name, planned.from.as_ref(), &planned.to);
        // A branch that someone has moved since the plan was made stays where they put it.
        if git.tip(name)?.as_ref() == from && from != Some(to) {
            git.move_ref(
                name,
                from,
                Some(to),
                &format!("withy restore: snapshot {}", restoration.snapshot),
            )?;
        }
        if let Some(branch) = manifest.branch(name).filter(|_| from.is_none_or(|from| from == to))
            && git.tip(name)?.as_ref() == Some(to)
        {
            write_reflog(record, branch, from.is_none())?;
        }
    }
    Ok(())
}

/// Puts a branch's saved reflog back. Entries that are newer stay, unless the branch `is_new`.
pub(crate) fn write_reflog(record: &TreeRecord, branch: &Branch, is_new: bool) -> Result<()> {
    let Some(saved) = &branch.log else { return Ok(()) };
    let path = record.repo.join("logs").join(branch.name.as_path());
    let present = files::if_present(fs::read(&path))
        .at("read", &path)?
        .filter(|_| !is_new)
        .unwrap_or_default();
    let known: std::collections::HashSet<_> = saved.lines_with_terminator().collect();
    let newer = present.lines_with_terminator().filter(|line| !known.contains(line));
    let log: Vec<u8> = saved.iter().chain(newer.flatten()).copied().collect();
    if log == present {
        return Ok(());
    }
    // Written aside: any other name among the reflogs would be taken for a ref's.
    let temporary = aside(record, &format!("reflog-{}", record.id));
    files::create_parent(&temporary)?;
    files::create_parent(&path)?;
    fs::write(&temporary, log).and_then(|()| fs::rename(&temporary, &path)).at("write", &path)
}

/// Mends the links between the built tree and its git data, if either is not going where it was.
fn relink(
    git: &Git,
    record: &TreeRecord,
    proof: &Proof,
    restoration: &Restoration,
    manifest: &Manifest,
    vault: &Vault,
) -> Result<()> {
    let (built_folder, built_admin) = (restoration.folder(record), restoration.admin(record));
    let (old_folder, new_admin) = (manifest.path.as_path(), admin_path(record, proof));
    let old_admin = manifest.repo.as_path().join("worktrees").join(manifest.admin.name.as_path());
    if let Some(fork) = &restoration.fork {
        make_its_own(git, record, proof, fork, &built_admin, manifest)?;
    }
    if old_folder == record.path && old_admin == new_admin {
        return Ok(());
    }
    gitlink::point_back(&built_admin, &record.path)?;
    gitlink::point_at(&built_folder, &new_admin)?;
    for (file, digest) in
        manifest.files.iter().filter_map(|file| Some((&file.path, file.digest()?)))
    {
        if gitlink::is_nested(file)
            && let Some(target) = gitlink::target(
                &old_folder.join(file.as_path()),
                &vault.bytes(digest).at("read", file.as_path())?,
            )
            && let Ok(module) = target.strip_prefix(&old_admin)
            && built_admin.join(module).join("config").is_file()
        {
            let folder = withy_os::raw::path(split_path(file).0);
            gitlink::point_at(&built_folder.join(folder), &new_admin.join(module))?;
            git.set_work_tree(&built_admin.join(module), &record.path.join(folder))?;
        }
    }
    Ok(())
}

/// Gives a fork its own token and lock, and its own branch wherever the original's is named.
fn make_its_own(
    git: &Git,
    record: &TreeRecord,
    proof: &Proof,
    fork: &Fork,
    admin: &Path,
    manifest: &Manifest,
) -> Result<()> {
    let write = |name: &str, content: &[u8]| {
        fs::write(admin.join(name), content).at("write", &admin.join(name))
    };
    write(TOKEN_FILE, proof.token.as_bytes())?;
    write("locked", lock_reason(&record.name, &proof.token).as_bytes())?;
    let Some(branch) = own_branch(record) else { return Ok(()) };
    if manifest.head.branch.is_some() {
        git.in_git_dir(admin).point_head_at(&branch)?;
    }
    let short = |name: &[u8]| name.strip_prefix(b"refs/heads/").unwrap_or(name).to_vec();
    for (file, is_short) in [
        ("rebase-merge/head-name", false),
        ("rebase-apply/head-name", false),
        ("BISECT_START", true),
    ] {
        let spell = |name: &[u8]| if is_short { short(name) } else { name.to_vec() };
        let original = fork.original_branch.as_deref().map(spell);
        if fs::read(admin.join(file))
            .is_ok_and(|named| Some(named.trim_ascii_end()) == original.as_deref())
        {
            write(file, &[&spell(&branch)[..], b"\n"].concat())?;
        }
    }
    Ok(())
}

/// Registers again the worktrees inside the tree that git has pruned meanwhile.
fn restore_guests(
    record: &TreeRecord,
    restoration: &Restoration,
    manifest: &Manifest,
    vault: &Vault,
) -> Result<()> {
    let built = aside(record, &format!("guest-{}", restoration.id));
    for guest in &manifest.guests {
        let place = record.repo.join("worktrees").join(guest.name.as_path());
        if !files::exists(&place)? {
            files::remove_folder(&built)?;
            guest.unpack(&built, vault)?;
            files::rename(&built, &place)?;
        }
    }
    Ok(())
}
