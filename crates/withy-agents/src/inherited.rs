//! What an agent would take from the repository's main checkout, if it could find that.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use crate::driver::path_option;

const MCP_FILE: &str = "mcp-servers.json";

/// The main checkout's settings, in the agent's own terms. They go on its command line.
#[derive(Debug, Clone, Default)]
pub struct Inherited {
    /// A table of Codex's config or of Claude Code's settings, or else null.
    pub settings: Value,
    /// Whether `settings` include those in the user's arguments, and so must come after them.
    pub has_users_settings: bool,
    /// Whether the user's arguments add to the system prompt, which only one argument can.
    pub has_users_prompt: bool,
    /// MCP servers by their names, for Claude Code and Copilot.
    pub mcp_servers: Map<String, Value>,
    /// Directories to add to the agent's workspace. Those two load skills and agents from them, and
    /// Gemini lets its sandbox see them.
    pub dirs: Vec<PathBuf>,
}

impl Inherited {
    /// The path and content of a file for the MCP servers, whose keys must not show in `ps`.
    pub(crate) fn mcp_file(&self, scratch: &Path) -> Option<(PathBuf, String)> {
        let content = || json!({ "mcpServers": self.mcp_servers }).to_string();
        (!self.mcp_servers.is_empty()).then(|| (scratch.join(MCP_FILE), content()))
    }

    /// The arguments for the directories, and for that file behind the agent's `mcp_option`.
    pub(crate) fn args(&self, mcp_option: &str, scratch: &Path) -> Vec<OsString> {
        let file = self.mcp_file(scratch).map(|(path, _)| path_option(mcp_option, &path));
        self.dirs.iter().map(|dir| path_option("--add-dir=", dir)).chain(file).collect()
    }
}
