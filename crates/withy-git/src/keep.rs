//! Looking objects up, and keeping any set of them from garbage collection.

use bstr::ByteSlice;

use crate::call::Call;
use crate::{Error, Git, Oid, Result};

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
    /// Reads a header of `cat-file --batch`. One that says `missing` or `ambiguous` gives none.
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
    /// The object that each of `names`, a full or shortened id, means here. Nothing is fetched.
    pub fn look_up(&self, names: &[impl AsRef<str>]) -> Result<Vec<Option<Object>>> {
        let input: String = names.iter().flat_map(|name| [name.as_ref(), "\n"]).collect();
        let call = self.call("--no-replace-objects cat-file --batch-check --buffer");
        let output = call.env("GIT_NO_LAZY_FETCH", "1").input(input).run()?;
        let found: Vec<_> = output.lines().map(Object::parse).collect();
        if found.len() == names.len() {
            Ok(found)
        } else {
            Err(Error::Unreadable { command: "cat-file" })
        }
    }

    /// Makes all of `objects` reachable from refs below `prefix`, and has those on disk.
    ///
    /// One commit does it, with the commits as its parents and the rest in its tree. Only a ref
    /// can hold a tag.
    pub fn keep(&self, prefix: &str, objects: &[Object]) -> Result<()> {
        let (mut entries, mut parents, mut refs) = (String::new(), String::new(), String::new());
        for Object { oid, kind, .. } in objects {
            match kind {
                ObjectKind::Blob => entries += &format!("100644 blob {oid}\t{oid}\n"),
                ObjectKind::Tree => entries += &format!("040000 tree {oid}\t{oid}\n"),
                ObjectKind::Commit => parents += &format!("parent {oid}\n"),
                ObjectKind::Tag => refs += &format!("update {prefix}/{oid} {oid}\n"),
            }
        }
        let tree = Oid::from_output(&self.durably("mktree").input(entries).run()?, "mktree")?;
        // The oldest date keeps it at the very end of `git log --all`.
        let by = "Withy <withy@invalid> 1 +0000";
        let commit =
            format!("tree {tree}\n{parents}author {by}\ncommitter {by}\n\nKept by Withy\n");
        let output = self.durably("hash-object -t commit -w --stdin").input(commit).run()?;
        refs += &format!("update {prefix}/objects {}\n", Oid::from_output(&output, "hash-object")?);
        self.durably("update-ref --no-deref --stdin").input(refs).run().map(drop)
    }

    fn durably(&self, words: &str) -> Call<'_> {
        self.call(&format!("-c core.fsync=loose-object,reference {words}"))
    }
}
