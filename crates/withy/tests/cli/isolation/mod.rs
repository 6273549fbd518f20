//! A job's private git directory.

mod damage;
mod during;
mod kept;
mod many_refs;
mod settings;
mod shapes;
mod shapes_nested;
mod turns;
