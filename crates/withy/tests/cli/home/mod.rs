//! Configuring, cleaning and repairing a home.

mod config;
mod config_command;
mod doctor;
mod gc;
mod groups;
mod permissions;
