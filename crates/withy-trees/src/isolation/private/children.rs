//! Showing a job the branches of the trees that are made from its own.
//!
//! They are in the repository, whose refs were copied before they existed.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;

use bstr::ByteSlice;
use withy_git::Oid;
use withy_os::LogFailure;
use withy_store::TreeRecord;

use super::site::Site;
use crate::base::{Context, IoContext, Result};
use crate::tree::{InRepo, KeptRef, gitlink, own_branch};

/// The file in a site with a line for each ref that was put there, and each value that it got.
const SHOWN: &str = "shown";

/// Updates the branch of `child` in the private git directory of its source, if that has one.
pub(crate) fn show_branch_to_parent(cx: &Context, child: &TreeRecord) {
    update(cx, child).or_warn("cannot show a tree's branch to its parent");
}

fn update(cx: &Context, child: &TreeRecord) -> Result<()> {
    let git = cx.git.uncancellable();
    let parent = git.in_dir(&child.source);
    let (Some(_), Some(git_dir), Some(name)) =
        (parent.stood_in_for(), gitlink::git_dir_of(&child.source), own_branch(child))
    else {
        return Ok(());
    };
    let Some(tip) = git.in_repo_of(child).tip(&name)? else { return Ok(()) };
    let file = git_dir.with_file_name(SHOWN);
    let old = parent.tip(&name)?;
    if let Some(old) = &old
        && (*old == tip || !(was_shown(&file, &name, old) || parent.is_ancestor(old, &tip)?))
    {
        // Any other value is the parent's own work.
        return Ok(());
    }
    let opened = OpenOptions::new().create(true).append(true).open(&file);
    opened.and_then(|mut file| file.write_all(&line(&name, &tip))).at("write", &file)?;
    Ok(parent.move_ref(&name, old.as_ref(), Some(&tip), "withy: the work of another tree")?)
}

/// Whether `kept` is a branch that was only shown, and so is no work of this tree.
pub(super) fn is_shown(site: &Site<'_>, kept: &KeptRef) -> bool {
    kept.target.object().is_some_and(|tip| was_shown(&site.root.join(SHOWN), &kept.name, tip))
}

fn was_shown(file: &Path, name: &[u8], tip: &Oid) -> bool {
    withy_os::file::read(file).is_ok_and(|text| text.contains_str(line(name, tip)))
}

fn line(name: &[u8], tip: &Oid) -> Vec<u8> {
    [tip.as_str().as_bytes(), b" ", name, b"\n"].concat()
}
