//! Reading all that a tree holds, and deciding what of it is work and what is cache.

mod admin;
mod borrowed;
mod caches;
mod classify;
mod dependencies;
mod installed;
mod installers;
mod read;
mod sizes;
mod tracked;

pub(crate) use admin::AdminDir;
pub(crate) use classify::Category;
pub(crate) use installed::{may_have_script, record_installed};
pub use read::Preview;
pub(crate) use read::{Inventory, Selection, inventory_of_tree, read_inventory};
