//! Configuring, cleaning and repairing a home.

mod config;
mod doctor;
mod gc;
mod groups;
