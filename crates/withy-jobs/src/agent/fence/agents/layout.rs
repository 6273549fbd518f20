//! Where each agent keeps its state, and which of the files there are the user's settings.

use std::path::PathBuf;

use serde_json::Value;
use withy_agents::Agent;

use crate::agent::fence::{Opening, Places};
use crate::agent::settings::{read_jsonc, read_toml};

/// Logins that agents share with other programs, and refresh.
const SHARED_LOGINS: [&str; 5] =
    [".aws/cli/cache", ".aws/login/cache", ".aws/sso/cache", ".mcp-auth", "Library/Keychains"];

#[derive(Debug, Default)]
pub(super) struct Layout {
    /// The directory that holds both state and settings.
    pub(super) dir: Option<PathBuf>,
    /// Directories of settings in it, which are created if they are missing.
    pub(super) setting_dirs: &'static [&'static str],
    /// Settings files in it that mean nothing while they are blank.
    pub(super) setting_files: &'static [&'static str],
    /// Other settings and installed programs in it, besides those that all agents have.
    pub(super) other_settings: &'static [&'static str],
    /// State that is elsewhere, or below those settings.
    pub(super) more_state: Vec<Opening>,
}

impl Layout {
    /// Returns `None` for an agent that Withy knows only by its protocol.
    pub(super) fn of(agent: Agent, places: &Places<'_>) -> Option<Self> {
        let mut layout = match agent {
            Agent::Codex | Agent::CodexExec => codex(places),
            Agent::Claude => claude(places),
            Agent::Opencode => opencode(places),
            Agent::Copilot => copilot(places),
            Agent::Gemini => gemini(places),
            Agent::Acp => return None,
        };
        let shared = SHARED_LOGINS.iter().filter_map(|path| places.in_home(path));
        layout.more_state.extend(shared.map(Opening::existing));
        Some(layout)
    }

    /// The directories that an agent called `name` has in the usual places.
    pub(super) fn by_convention(name: &str, places: &Places<'_>) -> Vec<Self> {
        let is_plain = name.starts_with(char::is_alphanumeric) && !name.contains(['/', '\\']);
        let below = [places.data(), places.state()].map(|base| Some(base?.join(name)));
        let dirs = below.into_iter().chain([places.in_home(&format!(".{name}"))]).flatten();
        let existing = dirs.filter(|dir| is_plain && dir.is_dir());
        existing.map(|dir| Self { dir: Some(dir), ..Self::default() }).collect()
    }
}

fn codex(places: &Places<'_>) -> Layout {
    let dir = places.variable_or("CODEX_HOME", ".codex");
    let config = dir.as_ref().and_then(|dir| read_toml(&dir.join("config.toml")));
    let moved = ["sqlite_home", "log_dir"].map(|key| path_in(config.as_ref()?, key, places));
    let moved = moved.into_iter().chain([places.variable("CODEX_SQLITE_HOME")]).flatten();
    Layout {
        dir,
        setting_dirs: &["agents", "rules", "skills"],
        setting_files: &["config.toml", "hooks.json", "AGENTS.md", "AGENTS.override.md", ".env"],
        other_settings: &["packages", "prompts"],
        more_state: moved.map(Opening::dir).collect(),
    }
}

/// `~/.claude.json` stays read-only. It has the user's MCP servers and trust, but no token, and
/// Claude Code goes on if it cannot write to it.
fn claude(places: &Places<'_>) -> Layout {
    let dir = places.variable_or("CLAUDE_CONFIG_DIR", ".claude");
    let below = |path| Some(dir.as_ref()?.join(path));
    let settings = below("settings.json").and_then(|path| read_jsonc(&path));
    let created = [
        below("plugins/data"),
        below("plugins/store"),
        settings.and_then(|settings| path_in(&settings, "autoMemoryDirectory", places)),
        places.variable("CLAUDE_SECURESTORAGE_CONFIG_DIR"),
        places.variable("CLAUDE_CODE_TMPDIR"),
    ];
    let profiles = places
        .variable("ANTHROPIC_CONFIG_DIR")
        .or_else(|| Some(places.config()?.join("anthropic")));
    let logins = profiles.map(|dir| Opening::existing(dir.join("credentials")));
    Layout {
        more_state: created.into_iter().flatten().map(Opening::dir).chain(logins).collect(),
        dir,
        setting_dirs: &["agents", "commands", "plugins", "rules", "skills", "workflows"],
        setting_files: &["settings.json", "settings.local.json", "CLAUDE.md"],
        other_settings: &[
            ".claude.json",
            ".config.json",
            "keybindings.json",
            "local",
            "output-styles",
        ],
    }
}

/// At every start, it installs the packages that plugins need in its config directory.
fn opencode(places: &Places<'_>) -> Layout {
    let own = |base: Option<PathBuf>| Some(base?.join("opencode"));
    let state = [places.data(), places.state(), places.cache()].into_iter().filter_map(own);
    let database = places.variable("OPENCODE_DB").and_then(|file| Some(file.parent()?.into()));
    let database = database.filter(|dir| Some(dir) != places.home.as_ref());
    Layout {
        dir: own(places.config()),
        setting_dirs: &[
            "agent", "agents", "commands", "plugin", "plugins", "skills", "tool", "tools",
        ],
        setting_files: &["opencode.json", "opencode.jsonc"],
        other_settings: &["command", "config.json", "mode", "modes", "skill", "tui.json"],
        more_state: state.chain(database).map(Opening::dir).collect(),
    }
}

/// Its `config.json` stays writable, since it has the login where there is no keyring.
fn copilot(places: &Places<'_>) -> Layout {
    Layout {
        dir: places.variable_or("COPILOT_HOME", ".copilot"),
        setting_dirs: &[
            "agents",
            "extensions",
            "hooks",
            "installed-plugins",
            "instructions",
            "skills",
        ],
        setting_files: &[
            "settings.json",
            "copilot-instructions.md",
            "lsp-config.json",
            "mcp-config.json",
            "permissions-config.json",
        ],
        other_settings: &["providers.json"],
        more_state: Vec::from_iter(places.variable("COPILOT_CACHE_HOME").map(Opening::dir)),
    }
}

fn gemini(places: &Places<'_>) -> Layout {
    Layout {
        dir: places.variable_or("GEMINI_CLI_HOME", "").map(|home| home.join(".gemini")),
        setting_dirs: &["agents", "commands", "extensions", "policies", "skills"],
        setting_files: &["settings.json", "trustedFolders.json", "trusted_hooks.json", "GEMINI.md"],
        other_settings: &["keybindings.json"],
        more_state: Vec::new(),
    }
}

/// The absolute path that `key` has in `settings`, which may start with `~/`.
fn path_in(settings: &Value, key: &str, places: &Places<'_>) -> Option<PathBuf> {
    places.resolve(settings[key].as_str()?)
}
