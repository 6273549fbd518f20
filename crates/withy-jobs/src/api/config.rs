//! Editing a config file. This needs no [`Service`](super::Service), which a bad config would keep
//! from opening.

use withy_os::Mark;
use withy_trees::Result;

use crate::config::{Config, Edited, Scope};
use crate::context::Context;
use crate::model::Caller;
use crate::state::authority::require_user;

/// Sets `key`. One word is read as a TOML value, a string or a list of one item, whichever the key
/// accepts. Several words are a list.
pub fn set_config(caller: &Caller, scope: Scope, key: &str, words: &[String]) -> Result<Edited> {
    require_right_to_edit(caller)?;
    scope.set(caller, key, words)
}

/// Removes `key`, which may be a whole table.
pub fn unset_config(caller: &Caller, scope: Scope, key: &str) -> Result<Edited> {
    require_right_to_edit(caller)?;
    scope.unset(caller, key)
}

fn require_right_to_edit(caller: &Caller) -> Result<()> {
    // For a user, this opens no database: the edit may be meant to get it to open.
    if caller.on_behalf_of.is_none() && !Mark::is_any_on_caller() {
        return Ok(());
    }
    let cx = Context::with_config(caller.clone(), Config::default())?;
    require_user(&cx, "change the configuration")
}
