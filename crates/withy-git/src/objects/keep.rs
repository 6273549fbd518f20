//! Looking up objects, and protecting any set of them from garbage collection.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use bstr::ByteSlice;

use super::bundle::revisions;
use crate::call::Call;
use crate::{Error, Git, Oid, Result};

const WRITE_COMMIT: &str = "hash-object -t commit -w --stdin";
const UPDATE_REFS: &str = "update-ref --no-deref --stdin";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    pub oid: Oid,
    pub kind: ObjectKind,
    pub size: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ObjectKind {
    Blob,
    Tree,
    Commit,
    Tag,
}

impl Object {
    /// Parses a header of `cat-file --batch`. Returns `None` for `missing` or `ambiguous`.
    pub(crate) fn parse(header: &[u8]) -> Option<Self> {
        let mut fields = header.split_str(" ");
        let oid = Oid::parse(fields.next()?)?;
        let kind = match fields.next()? {
            b"blob" => ObjectKind::Blob,
            b"tree" => ObjectKind::Tree,
            b"commit" => ObjectKind::Commit,
            b"tag" => ObjectKind::Tag,
            _ => return None,
        };
        Some(Self { oid, kind, size: fields.next()?.to_str().ok()?.parse().ok()? })
    }
}

impl Git {
    /// Looks up each of `names`, a full or abbreviated id. Nothing is fetched.
    pub fn look_up(&self, names: &[impl AsRef<str>]) -> Result<Vec<Option<Object>>> {
        let names: Vec<_> = names.iter().map(AsRef::as_ref).collect();
        match self.describe(&names) {
            // Before 2.45, git fails on an object that a partial clone has not fetched.
            Err(Error::Failed { .. }) => {
                let listed = self.list_present(&names)?;
                let present: HashSet<_> = listed.lines().collect();
                let is_absent = |name: &str| {
                    Oid::parse(name.as_bytes()).is_some() && !present.contains(name.as_bytes())
                };
                // An empty line is answered with `missing`.
                let ask = names.iter().map(|&name| if is_absent(name) { "" } else { name });
                self.describe(&ask.collect::<Vec<_>>())
            }
            found => found,
        }
    }

    /// The ids of the `names` that exist, one per line.
    fn list_present(&self, names: &[&str]) -> Result<Vec<u8>> {
        let call = self.call("--no-replace-objects rev-list --no-walk --objects --no-object-names");
        let call =
            call.args(["--filter=tree:0", "--missing=allow-any", "--ignore-missing", "--stdin"]);
        call.input(lines(names)).run()
    }

    fn describe(&self, names: &[&str]) -> Result<Vec<Option<Object>>> {
        let call = self.call("--no-replace-objects cat-file --batch-check --buffer");
        let output = call.env("GIT_NO_LAZY_FETCH", "1").input(lines(names)).run()?;
        let found: Vec<_> = output.lines().map(Object::parse).collect();
        if found.len() == names.len() {
            Ok(found)
        } else {
            Err(Error::Unreadable { command: "cat-file" })
        }
    }

    /// Points a ref below `prefix` at each of `objects`, and syncs those refs to disk.
    pub fn pin_all<'a>(
        &self,
        prefix: &str,
        objects: impl IntoIterator<Item = &'a Oid>,
    ) -> Result<()> {
        update_refs(self.synced_call(UPDATE_REFS), pins(prefix, objects))
    }

    /// Like [`Self::pin_all`], without waiting for the disk.
    pub fn pin_all_unsynced(&self, prefix: &str, objects: &BTreeSet<Oid>) -> Result<()> {
        update_refs(self.call(UPDATE_REFS), pins(prefix, objects))
    }

    /// Deletes the refs `names`, which must be Withy's own.
    pub fn drop_pins(&self, names: &[String]) -> Result<()> {
        let script = names.iter().map(|name| format!("delete {name}\n"));
        update_refs(self.call(UPDATE_REFS), script.collect())
    }

    /// Like [`Self::pin_all`] for any number of blobs and trees, which share one tree and its ref.
    pub fn keep(&self, prefix: &str, objects: &[Object]) -> Result<()> {
        let mut modes = BTreeMap::new();
        let mut pinned = BTreeSet::new();
        for Object { oid, kind, .. } in objects {
            match kind {
                ObjectKind::Blob => drop(modes.insert(oid, "100644")),
                ObjectKind::Tree => drop(modes.insert(oid, "40000")),
                ObjectKind::Commit | ObjectKind::Tag => drop(pinned.insert(oid.clone())),
            }
        }
        if !modes.is_empty() {
            // Not by `mktree`, which reads no settings and so syncs nothing. A power cut would
            // leave an empty object, on which `git gc` fails.
            let entry =
                |(oid, mode): (&Oid, _)| [format!("{mode} {oid}\0").into_bytes(), oid.to_raw()];
            let entries: Vec<u8> = modes.into_iter().flat_map(entry).flatten().collect();
            let output = self.synced_call("hash-object -t tree -w --stdin").input(entries).run()?;
            pinned.insert(Oid::from_output(&output, "hash-object")?);
        }
        self.pin_all(prefix, &pinned)
    }

    /// Copies the objects that `trees` have beyond the tree `known` into the object directory
    /// `own`. Git never writes an object there that the repository has, even one that it is about
    /// to prune.
    pub fn copy_borrowed(&self, trees: &[Oid], known: &Oid, own: &Path) -> Result<()> {
        let call = self.call("rev-list --objects --no-object-names --missing=allow-any --stdin");
        let listed = call.input(revisions(trees, std::slice::from_ref(known))).run()?;
        let is_borrowed = |oid: &Oid| {
            let (dir, name) = oid.as_str().split_at(2);
            !own.join(dir).join(name).exists()
        };
        let borrowed: Vec<_> = listed.lines().filter_map(Oid::parse).filter(is_borrowed).collect();
        if borrowed.is_empty() {
            return Ok(());
        }
        let dir = own.join("pack");
        std::fs::create_dir_all(&dir).map_err(|source| Error::Io { place: dir.clone(), source })?;
        let call = self.call("pack-objects --window=0 --quiet").arg(dir.join("pack"));
        call.input(revisions(&borrowed, &[])).run().map(drop)
    }

    /// Creates a tree that reaches every existing blob of the index, even with conflicts.
    pub fn tree_holding_index(&self) -> Result<Oid> {
        let entries = self.index_entries()?;
        let ids: BTreeSet<_> = entries.iter().map(|(_, entry)| entry.oid.as_str()).collect();
        let found = self.look_up(&Vec::from_iter(ids))?.into_iter().flatten();
        let blobs = found.filter(|object| object.kind == ObjectKind::Blob);
        let entries: String = blobs.map(|it| format!("100644 blob {0}\t{0}\n", it.oid)).collect();
        Oid::from_output(&self.call("mktree").input(entries).run()?, "mktree")
    }

    /// Creates a commit that reaches `tree` and any number of `commits`. No ref should point at it.
    pub fn commit_holding<'a>(
        &self,
        tree: &Oid,
        commits: impl Iterator<Item = &'a Oid>,
    ) -> Result<Oid> {
        let parents: String = commits.map(|commit| format!("parent {commit}\n")).collect();
        Oid::from_output(
            &self.call(WRITE_COMMIT).input(holder_commit(tree, &parents)).run()?,
            "hash-object",
        )
    }

    fn synced_call(&self, words: &str) -> Call<'_> {
        self.call(&format!("-c core.fsync=loose-object,reference {words}"))
    }
}

fn pins<'a>(prefix: &str, objects: impl IntoIterator<Item = &'a Oid>) -> String {
    objects.into_iter().map(|oid| format!("update {prefix}/{oid} {oid}\n")).collect()
}

fn update_refs(call: Call<'_>, script: String) -> Result<()> {
    if script.is_empty() { Ok(()) } else { call.input(script).run().map(drop) }
}

pub(super) fn holder_commit(tree: &Oid, parents: &str) -> String {
    // With a fixed date, it has the same id on every machine.
    let by = "Withy <withy@invalid> 1 +0000";
    format!("tree {tree}\n{parents}author {by}\ncommitter {by}\n\nKept by Withy\n")
}

fn lines(names: &[&str]) -> String {
    names.iter().flat_map(|&name| [name, "\n"]).collect()
}
