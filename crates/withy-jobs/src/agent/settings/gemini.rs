//! Gemini's policies, and what its sandbox needs for git.

use std::path::PathBuf;

use serde_json::Value;
use withy_agents::Inherited;

use super::{Search, Settings, read_jsonc, read_toml};

pub(super) fn read(search: &Search<'_>) -> Settings {
    let home = search.variable("GEMINI_CLI_HOME").unwrap_or_else(|| search.home());
    let settings = read_jsonc(&home.join(".gemini/settings.json")).unwrap_or_default();
    let listed = |key: &str| -> Vec<_> {
        let paths = settings[key].as_array().into_iter().flatten().filter_map(Value::as_str);
        let resolve = |path: &str| match path.strip_prefix("~/") {
            Some(rest) => home.join(rest),
            None => search.cwd.join(path),
        };
        paths.map(resolve).collect()
    };
    let mut places = listed("policyPaths");
    if places.is_empty() {
        places.push(home.join(".gemini/policies"));
    }
    places.extend(listed("adminPolicyPaths"));
    let layers = places.into_iter().flat_map(toml_files).filter_map(|path| read_toml(&path));

    let of_project = read_jsonc(&search.cwd.join(".gemini/settings.json")).unwrap_or_default();
    let has_sandbox =
        [&of_project, &settings].iter().find_map(|it| it["security"]["toolSandboxing"].as_bool());
    let mut inherited = Inherited::default();
    // Its sandbox hides `/tmp`, and does not know where a git directory borrows its objects.
    if has_sandbox == Some(true) && search.is_private {
        inherited.dirs.push(search.tree.repo.join("objects"));
    }
    Settings { layers: layers.collect(), inherited }
}

/// The TOML files in the directory `place`, or else `place` itself.
fn toml_files(place: PathBuf) -> Vec<PathBuf> {
    let Ok(entries) = place.read_dir() else { return vec![place] };
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    files.sort();
    files
}
