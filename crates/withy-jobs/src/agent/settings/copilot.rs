//! What Copilot loads in a worktree whose main checkout the user trusts.

use std::path::Path;

use serde_json::Value;
use withy_agents::Inherited;

use super::{Search, read_jsonc};

/// Copilot's one switch for trust also approves every action, so the parts are passed one by one.
pub(super) fn inherit(search: &Search<'_>) -> Inherited {
    let mut inherited = Inherited::default();
    let Some(main) = search.hidden_main() else { return inherited };
    let home = search.variable("COPILOT_HOME").unwrap_or_else(|| search.home().join(".copilot"));
    let config = read_jsonc(&home.join("config.json")).unwrap_or_default();
    let is_trusted = |path: &Path| {
        let lists = ["trustedFolders", "trusted_folders"].map(|key| config[key].as_array());
        let folders = lists.into_iter().flatten().flatten().filter_map(Value::as_str);
        folders
            .filter_map(|it| withy_os::real_path(it.as_ref()).ok())
            .any(|it| path.starts_with(it))
    };
    if !is_trusted(main) || is_trusted(search.cwd) {
        return inherited;
    }
    let files =
        search.project_dirs().flat_map(|dir| [dir.join(".github/mcp.json"), dir.join(".mcp.json")]);
    for file in files.filter_map(|path| read_jsonc(&path)) {
        let servers = file.get("mcpServers").unwrap_or(&file).as_object().cloned();
        inherited
            .mcp_servers
            .extend(servers.into_iter().flatten().filter(|(_, it)| it.is_object()));
    }
    inherited.dirs.push(search.tree.path.clone());
    inherited
}
