//! Reads the process's environment. No other module does.

#![allow(clippy::disallowed_methods)]

use std::env;

use etcetera::BaseStrategy;
use withy_jobs::{Caller, Code, Error, ON_BEHALF_VARIABLE, Result};
use withy_os::{Cancel, Environment};
use withy_trees::IoContext;

pub(crate) fn environment() -> Environment {
    env::vars_os().collect()
}

pub(crate) fn caller() -> Result<Caller> {
    let mut environment = environment();
    let (home, config_dir) = match env::var_os("WITHY_HOME").filter(|home| !home.is_empty()) {
        Some(home) => {
            let home = std::path::absolute(&home).at("find", home.as_ref())?;
            // The keeper and the runners have other working directories.
            environment.set("WITHY_HOME", &home);
            (home.clone(), home)
        }
        None => {
            let dirs = etcetera::choose_base_strategy().map_err(|_| {
                Error::usage(Code::BadHome, "there is no home directory")
                    .hint("set HOME or WITHY_HOME")
            })?;
            (dirs.data_dir().join("withy"), dirs.config_dir().join("withy"))
        }
    };
    let on_behalf_of = environment.get(ON_BEHALF_VARIABLE).and_then(|id| id.to_str()?.parse().ok());
    environment.remove(ON_BEHALF_VARIABLE);
    Ok(Caller {
        on_behalf_of,
        home,
        config_file: config_dir.join("config.toml"),
        cwd: env::current_dir().ok(),
        environment,
        program: env::current_exe().cannot("find the withy program")?,
        cancel: Cancel::default(),
    })
}
