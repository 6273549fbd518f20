//! Moving a damaged database aside, so that it is rebuilt from the copy of its records.

use jiff::Timestamp;
use withy_os::LogFailure;
use withy_store::Store;
use withy_trees::{Code, Error, Expected, Finding, FindingKind, IoContext, Result};

use crate::context::Context;
use crate::model::Caller;

/// Checks the database of the `opened` home, and closes it again.
pub(super) fn find_damage(
    caller: &Caller,
    opened: Result<Context>,
    fix: bool,
) -> Result<Option<Finding>> {
    let damage = opened.and_then(|cx| {
        let store = cx.store();
        let damage = store.integrity_errors()?.into_iter().next();
        // Copies what can still be read, also for a home that had no copy yet.
        store.save_copies().or_debug("cannot copy the records");
        Ok(damage)
    });
    let cause = match damage {
        Ok(None) => return Ok(None),
        Ok(Some(cause)) => cause,
        Err(error) if error.code == Code::DamagedDatabase => error.message,
        Err(error) => return Err(error),
    };
    let message = format!("{cause}\nThe fix is to move withy.db into lost+found, and rebuild it.");
    Ok(Some(Finding::new(FindingKind::DamagedDatabase, message).with_repair(
        fix,
        &Expected::ANYTHING,
        || set_aside(caller),
    )))
}

#[tracing::instrument(level = "debug", skip_all)]
fn set_aside(caller: &Caller) -> Result<()> {
    if caller.on_behalf_of.is_some() {
        return Err(Error::refused(Code::NotPermitted, "a job cannot repair a home"));
    }
    let name = format!("database-{}", Timestamp::now().as_millisecond());
    let dir = caller.home.join("lost+found").join(name);
    withy_os::create_private_dir(&dir).at("create", &dir)?;
    Ok(Store::move_aside(&caller.home, &dir)?)
}
