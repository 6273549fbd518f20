//! What a new checkout gets: disk space, a spare, a sparse cone, submodules, included files and a
//! trusted setup script.
//!
//! It uses `base`, `tree` and `snapshot`.

mod disk_space;
mod estimate;
pub(crate) mod include;
pub(crate) mod spare;
mod sparse;
mod submodules;
mod trust;

pub(crate) use disk_space::{claim_space, claim_space_for};
pub(crate) use estimate::{CHECKOUT_TIMEOUT, estimate_checkout};
pub use sparse::Cone;
pub(crate) use sparse::sparse_cone;
pub(crate) use submodules::init_submodules;
pub use trust::RepositoryFile;
pub(crate) use trust::{is_trusted, repository_file, trust};
