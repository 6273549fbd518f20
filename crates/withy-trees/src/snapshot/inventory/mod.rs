//! Reading everything in a tree, and deciding what is work and what is cache.

mod admin;
mod borrowed;
mod caches;
mod classify;
mod dependencies;
mod installed;
mod installers;
mod read;
mod select;
mod sizes;
mod tracked;

pub(crate) use admin::{AdminDir, ids_in_file};
pub(crate) use classify::Category;
pub(crate) use installed::{may_have_script, record_installed};
pub(crate) use read::{Skip, inventory_in_place, inventory_of_tree, read_inventory};
pub use select::Preview;
pub(crate) use select::{Inventory, Selection};
