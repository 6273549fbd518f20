//! Setting a damaged database aside, so that it is rebuilt from the copy of its records.

use jiff::Timestamp;
use withy_os::LogFailure;
use withy_store::Store;
use withy_trees::{Expected, Finding, IoContext};

use crate::{Caller, Code, Error, Result, Service};

/// Takes the outcome of opening the caller's home, and closes it again.
pub(super) fn find_damage(
    caller: &Caller,
    opened: Result<Service>,
    mends: bool,
) -> Result<Option<Finding>> {
    let damage = opened.and_then(|service| {
        let store = service.trees.store();
        let damage = store.damage()?.into_iter().next();
        // What can still be read is in the copy then, also for a home that had none yet.
        store.save_copies().or_debug("cannot copy the records");
        Ok(damage)
    });
    let cause = match damage {
        Ok(None) => return Ok(None),
        Ok(Some(cause)) => cause,
        Err(error) if error.code == Code::DamagedDatabase => error.message,
        Err(error) => return Err(error),
    };
    let message =
        format!("{cause}\nTo mend it is to move withy.db into lost+found, and rebuild it.");
    Ok(Some(
        Finding::new("damaged-database", message)
            .mend(mends, &Expected::ANYTHING, || set_aside(caller)),
    ))
}

#[tracing::instrument(level = "debug", skip_all)]
fn set_aside(caller: &Caller) -> Result<()> {
    if caller.on_behalf_of.is_some() {
        return Err(Error::refused(Code::NotPermitted, "a job cannot mend a home"));
    }
    let name = format!("database-{}", Timestamp::now().as_millisecond());
    let folder = caller.home.join("lost+found").join(name);
    withy_os::create_private_dir(&folder).at("create", &folder)?;
    Ok(Store::move_aside(&caller.home, &folder)?)
}
