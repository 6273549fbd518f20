//! OpenCode's config, from its files and its variables.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Search, parse_jsonc, read_jsonc};

pub(super) fn layers(search: &Search<'_>) -> Vec<Value> {
    let in_dir = |dir: PathBuf| ["opencode.json", "opencode.jsonc"].map(|name| dir.join(name));
    let base = search.variable("XDG_CONFIG_HOME").unwrap_or_else(|| search.home().join(".config"));
    let mut files = vec![base.join("opencode/config.json")];
    files.extend(in_dir(base.join("opencode")));
    files.extend(search.variable("OPENCODE_CONFIG"));
    files.extend(search.project_dirs().flat_map(in_dir));
    let hidden = search.project_dirs().chain([search.home()]).map(|dir| dir.join(".opencode"));
    files.extend(hidden.chain(search.variable("OPENCODE_CONFIG_DIR")).flat_map(in_dir));

    let inline = |name| parse_jsonc(search.environment.get(name)?.to_str()?);
    let permission = inline("OPENCODE_PERMISSION").map(|it| json!({ "permission": it }));
    let layers = files.iter().filter_map(|path| read_jsonc(path));
    layers.chain(inline("OPENCODE_CONFIG_CONTENT")).chain(permission).collect()
}
