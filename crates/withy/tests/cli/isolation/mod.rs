//! A job's private git directory.

mod damage;
mod kept;
mod turns;
