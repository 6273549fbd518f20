//! Dropping a tree from the history.

use crate::base::{Code, Context, Error, Flag, Hint, Lease, Result, Verb, crash, files, hint};
use crate::isolation::private;
use crate::ops::kind::operations;
use crate::snapshot;
use crate::tree::{admin_path, has_token};

/// Drops a tree from the history, with its job's logs. It touches none of the user's files.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn forget(cx: &Context, lease: &Lease) -> Result<()> {
    let record = cx.record(lease.id())?;
    let name = &record.name;
    let handle = record.handle();
    let refuse = |why: &str, hint: Hint| {
        Err(Error::refused(Code::Needed, format!("{name} was not forgotten: {why}")).hint(hint))
    };
    if !record.state.is_gone()
        && let Some(proof) = &record.proof
    {
        let stat = withy_os::Dir::open(&record.path).and_then(|dir| dir.own_stat());
        if stat.is_ok_and(|stat| stat.id.is_same(&proof.dir_id))
            || has_token(&admin_path(&record, proof), proof)
        {
            return refuse(
                "its tree still needs the record",
                hint![
                    "run ",
                    Verb::Rm.on(handle),
                    " first, or ",
                    Verb::Doctor,
                    " if it is missing"
                ],
            );
        }
    }
    if let Some(last) = snapshot::list(&cx.home, &record.id)?.last() {
        let until = snapshot::expiry(&cx.settings, last).strftime("%Y-%m-%d");
        return refuse(
            "its snapshots still need the record",
            hint![
                format!("they stay at least until {until}; "),
                Verb::Forget.on(handle).with(Flag::Force),
                " gives them up, with any work that only they have"
            ],
        );
    }
    if cx.store.trees_with_trash()?.contains(&record.id) {
        return refuse(
            "its files are still in the trash",
            hint!["run ", Verb::Gc.with(Flag::Yes), " first"],
        );
    }
    let set_aside = cx.home.data(&record.id).join("set-aside");
    if files::exists(&set_aside)? {
        let hint = format!("look through {}, then delete it", set_aside.display());
        return refuse("it has files that a failed apply set aside", hint.into());
    }
    operations(&record).release(cx, lease, &record)?;
    private::forget(cx, &record.id)?;
    files::remove_dir_all(&cx.home.data(&record.id))?;
    crash::point("forget.files");
    cx.store.forget_tree(&record.id)?;
    cx.home.remove_locks(&record.id)
}
