//! The names of the refs that keep a tree's commits from `git gc`.

use withy_store::Id;

/// Returns the ref that keeps a tree's base, even if no branch leads to it.
pub(crate) fn base_pin(id: &Id) -> String {
    format!("refs/withy/trees/{id}/base")
}

/// Returns the ref that keeps the commit of a tree's stat cache, if that is not its base.
pub(crate) fn stat_cache_pin(id: &Id) -> String {
    format!("refs/withy/trees/{id}/birth")
}
