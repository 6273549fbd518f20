//! A job's private git directory.

mod damage;
mod during;
mod kept;
mod turns;
