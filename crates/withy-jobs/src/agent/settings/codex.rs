//! Codex's config, and the trust and hooks that a worktree gets from its main checkout.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use withy_agents::Inherited;

use super::{Search, Settings, read_jsonc, read_toml};

/// The file that Codex names as the source of a hook from its command line.
const COMMAND_LINE: &str = if withy_os::IS_WINDOWS {
    r"C:\<session-flags>\config.toml"
} else {
    "/<session-flags>/config.toml"
};

pub(super) fn read(search: &Search<'_>, args: &[String]) -> Settings {
    let home = search.variable("CODEX_HOME").unwrap_or_else(|| search.home().join(".codex"));
    let mut own = vec![PathBuf::from("/etc/codex/config.toml"), home.join("config.toml")];
    own.extend(profile(args).map(|name| home.join(format!("{name}.config.toml"))));
    let mut layers: Vec<_> = own.iter().filter_map(|path| read_toml(path)).collect();

    // A worktree is trusted as its main checkout is.
    let trust_of = |project: &Path| {
        let key = project.to_string_lossy();
        layers.iter().rev().find_map(|layer| layer["projects"][&*key]["trust_level"].as_str())
    };
    let of_tree = trust_of(&search.tree.path).or_else(|| trust_of(search.tree.repo.parent()?));
    let is_trusted = trust_of(search.cwd).or(of_tree) == Some("trusted");

    let mut inherited = Inherited::default();
    if let Some(main) = search.hidden_main() {
        if let Some(level) = of_tree {
            let projects = json!({ search.tree.path.to_string_lossy(): { "trust_level": level } });
            inherited.settings["projects"] = projects;
        }
        let hooks = if is_trusted { hooks(search, main, &layers) } else { Map::new() };
        if !hooks.is_empty() {
            inherited.settings["hooks"] = hooks.into();
        }
    }
    if is_trusted {
        let files = search.project_dirs().map(|dir| dir.join(".codex/config.toml"));
        layers.extend(files.filter_map(|path| read_toml(&path)));
    }
    Settings { layers, inherited }
}

/// The hooks of `main` as one table for the command line, each with the user's verdict on it.
///
/// A verdict is kept under the hook's file and position, with a hash that Codex still checks. The
/// tree's own copies have none, so they do not run.
fn hooks(search: &Search<'_>, main: &Path, layers: &[Value]) -> Map<String, Value> {
    let dirs = search.project_dirs().filter_map(|dir| {
        Some(main.join(dir.strip_prefix(&search.tree.path).ok()?).join(".codex"))
    });
    let files = dirs.flat_map(|dir| {
        let (json, toml) = (dir.join("hooks.json"), dir.join("config.toml"));
        [read_jsonc(&json).zip(Some(json)), read_toml(&toml).zip(Some(toml))]
    });
    let mut table = Map::new();
    let mut verdicts = Map::new();
    for (file, path) in files.flatten() {
        for (event, groups) in file["hooks"].as_object().into_iter().flatten() {
            let key = |source: &str, group, hook| {
                format!("{source}:{}:{group}:{hook}", snake_case(event))
            };
            for (old, group) in groups.as_array().into_iter().flatten().enumerate() {
                let Value::Array(all) = table.entry(event).or_insert(json!([])) else { continue };
                for hook in 0..group["hooks"].as_array().map_or(0, Vec::len) {
                    let old = key(&path.to_string_lossy(), old, hook);
                    let verdict = layers.iter().rev().find_map(|it| it["hooks"]["state"].get(&old));
                    let new = key(COMMAND_LINE, all.len(), hook);
                    verdicts.extend(verdict.map(|verdict| (new, verdict.clone())));
                }
                all.push(group.clone());
            }
        }
    }
    if verdicts.is_empty() {
        return Map::new();
    }
    table.insert("state".into(), verdicts.into());
    table
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && !snake.is_empty() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// The value of Codex's option `--profile`, or `-p`.
fn profile(args: &[String]) -> Option<&str> {
    args.iter().enumerate().find_map(|(index, arg)| {
        if arg == "--profile" || arg == "-p" {
            args.get(index + 1).map(String::as_str)
        } else {
            ["--profile=", "-p=", "-p"].iter().find_map(|option| arg.strip_prefix(option))
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_is_found_in_each_spelling() {
        for line in ["--oss --profile work", "--profile=work", "-p work --oss", "-pwork", "-p=work"]
        {
            let args: Vec<_> = line.split(' ').map(str::to_owned).collect();
            assert_eq!(profile(&args), Some("work"), "{line}");
        }
        assert_eq!(profile(&["--oss".into(), "-p".into()]), None);
    }
}
