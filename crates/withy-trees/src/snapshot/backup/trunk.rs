//! The commits that a repository can be expected to keep permanently.

use std::path::Path;

use bstr::ByteSlice;
use withy_git::{Git, LooseRefs, Oid, RefTarget};

use crate::base::Result;

/// The tips of a repository's long-lived branches.
#[derive(Debug)]
pub(crate) struct Trunk {
    pub(crate) tips: Vec<Oid>,
    /// Whether a remote has the tips. Otherwise they are the repository's own main branch.
    pub(crate) is_published: bool,
}

impl Trunk {
    /// Finds the trunk. Prefers the remotes' default branches, since their other branches come and
    /// go.
    pub(crate) fn of(git: &Git, repo: &Path) -> Result<Self> {
        // Git would open the files of all the other branches too.
        let list =
            |wants: &dyn Fn(&[u8]) -> bool| git.read_refs(repo, wants, &mut LooseRefs::default());
        let tips = |wants: &dyn Fn(&[u8]) -> bool| -> Result<Vec<Oid>> {
            let (mut ids, mut tips) = (Vec::new(), Vec::new());
            for target in list(wants)?.iter().filter_map(|(_, value)| RefTarget::parse(value)) {
                match target {
                    RefTarget::Object(oid) => ids.push(oid),
                    RefTarget::Ref(name) if wants(&name) => {}
                    RefTarget::Ref(name) => tips.extend(git.tip(&name)?),
                }
            }
            if !ids.is_empty() {
                tips.extend(git.present(&ids)?);
            }
            Ok(tips)
        };
        let mut published = tips(&leads_to_default_branch)?;
        if published.is_empty() {
            published = tips(&|name| withy_git::is_ref_within(name, b"refs/remotes"))?;
        }
        if !published.is_empty() {
            return Ok(Self { tips: published, is_published: true });
        }
        let mut tips = tips(&|name| {
            matches!(name, b"refs/heads" | b"refs/heads/main" | b"refs/heads/master")
        })?;
        if tips.is_empty() {
            tips.extend(git.resolve_commit("HEAD")?);
        }
        Ok(Self { tips, is_published: false })
    }
}

fn leads_to_default_branch(name: &[u8]) -> bool {
    let Some(rest) = name.strip_prefix(b"refs/remotes/") else { return name == b"refs/remotes" };
    let branch = rest.find_byte(b'/').map(|slash| &rest[slash + 1..]);
    matches!(branch, None | Some(b"HEAD" | b"main" | b"master"))
}
