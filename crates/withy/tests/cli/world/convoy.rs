//! Helpers for many repositories and many jobs.

use serde_json::Value;

use super::{Run, World};

impl World {
    /// Makes a repository with `README.md` committed for each of `names`, beside `app`.
    pub(crate) fn repositories(&self, names: &str) {
        self.sh(&format!(
            "for name in {names}; do
                git init -q $WORLD/$name && cd $WORLD/$name && echo $name > README.md
                git add . && git commit -qm base
            done"
        ));
    }

    /// Starts `script` in the background with `options` for `withy run`, and returns the convoy's
    /// id.
    #[track_caller]
    pub(crate) fn convoy(&self, options: &str, script: &str) -> String {
        let run = self.tell(&format!("run -d --json {options} -- bash -euc"), script).ok();
        run.json()[0]["job"]["convoy"].as_str().unwrap().into()
    }
}

impl Run {
    /// Joins the values at `pointer` in the entries of the printed JSON array, with spaces.
    #[track_caller]
    pub(crate) fn column(&self, pointer: &str) -> String {
        let word = |entry: &Value| match entry.pointer(pointer).unwrap_or(&Value::Null) {
            Value::String(text) => text.clone(),
            other => other.to_string(),
        };
        self.json().as_array().unwrap().iter().map(word).collect::<Vec<_>>().join(" ")
    }
}
