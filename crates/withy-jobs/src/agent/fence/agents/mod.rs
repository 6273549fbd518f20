//! Each agent's own state: its login and its saved conversations.
//!
//! Agents replace those files by rename, and keep locks beside them, so their whole directory is
//! writable. The user's settings in it are closed again: a job that edited them would gain access
//! in the user's next session.

mod layout;
mod links;

use std::path::{Path, PathBuf};

use withy_agents::Agent;

use self::layout::Layout;
pub(crate) use self::links::SettingsLinks;
use super::{Opening, Places};
use crate::model::JobKind;

/// Files of these kinds in an agent's directory are settings, instructions or the user's scripts.
const SETTINGS_EXTENSIONS: [&str; 9] =
    ["toml", "yaml", "yml", "jsonc", "md", "sh", "py", "js", "ts"];

/// Settings and installed programs that several agents keep under these names.
const COMMON_SETTINGS: [&str; 12] = [
    ".env",
    ".git",
    "agents",
    "bin",
    "commands",
    "extensions",
    "hooks",
    "plugins",
    "rules",
    "scripts",
    "settings.json",
    "skills",
];

/// White space that nobody types, by which a stand-in is told from the user's own blank file.
const MARK: &str = " \t \t\t \n";

/// The state of the agents that a job of this `kind` runs.
pub(super) fn openings(kind: &JobKind, places: &Places<'_>) -> Vec<Opening> {
    let mut openings = Vec::new();
    for layout in layouts(kind, places) {
        if let Some(dir) = &layout.dir {
            let dirs = layout.setting_dirs.iter().map(|name| Opening::dir(dir.join(name)));
            let files = layout.setting_files.iter();
            let files = files.map(|name| Opening::file(dir.join(name), blank(name)));
            let others = settings_in(dir, &layout).map(Opening::existing);
            openings.push(Opening::dir(dir));
            openings.extend(dirs.chain(files).chain(others).map(Opening::closed));
        }
        openings.extend(layout.more_state);
    }
    openings
}

/// The content of a file that stands in for the missing settings file `name`, and sets nothing.
fn blank(name: &str) -> String {
    let content = match name {
        "mcp-config.json" => r#"{"mcpServers":{}}"#,
        "lsp-config.json" => r#"{"lspServers":{}}"#,
        // OpenCode would add this.
        "opencode.json" | "opencode.jsonc" => r#"{"$schema":"https://opencode.ai/config.json"}"#,
        _ if name.ends_with(".json") => "{}",
        _ => "",
    };
    format!("{content}{MARK}")
}

/// The entries of `dir` that are the user's settings.
fn settings_in(dir: &Path, layout: &Layout) -> impl Iterator<Item = PathBuf> + use<> {
    let names =
        [&COMMON_SETTINGS[..], layout.setting_dirs, layout.setting_files, layout.other_settings];
    let names = names.concat();
    let entries = dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    entries.filter(move |path| {
        names.iter().any(|name| path.ends_with(name))
            || path.extension().is_some_and(|it| SETTINGS_EXTENSIONS.iter().any(|kind| it == *kind))
    })
}

fn layouts(kind: &JobKind, places: &Places<'_>) -> Vec<Layout> {
    let named = |program: &Path, args: &[String]| -> Vec<_> {
        let name = program.file_name().unwrap_or_default().display();
        agents_in(&format!("{name} {}", args.join(" ")))
            .filter_map(|agent| Layout::of(agent, places))
            .collect()
    };
    match kind {
        JobKind::Task { profile, .. } => match Layout::of(profile.agent, places) {
            Some(layout) => vec![layout],
            None => {
                let known = named(profile.program.as_ref(), &profile.args);
                if known.is_empty() { Layout::by_convention(&profile.name, places) } else { known }
            }
        },
        JobKind::Command { program, args } => {
            let args: Vec<_> = args.iter().map(ToString::to_string).collect();
            named(program.to_os_string().as_ref(), &args)
        }
    }
}

/// The agents that a command line may start: by their own name, a package's or an adapter's.
fn agents_in(line: &str) -> impl Iterator<Item = Agent> {
    let words = || line.split(|c: char| c.is_whitespace() || ";&|()`'\"".contains(c));
    Agent::built_in().filter(move |agent| {
        words().filter_map(program_name).any(|name| {
            let suffixes = ["", "-acp", "-agent-acp", "-ai", "-cli", "-code", "-code-acp"];
            name.strip_prefix(agent.name()).is_some_and(|rest| suffixes.contains(&rest))
        })
    })
}

/// The name in `word`, if that can be a program or an npm package. `~/.local/share/opencode` is
/// neither.
fn program_name(word: &str) -> Option<&str> {
    let (dir, name) = word.rsplit_once('/').unwrap_or(("bin", word));
    (dir.ends_with("bin") || dir.starts_with('@')).then(|| name.split('@').next())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_line_names_the_agents_that_it_starts() {
        for (line, expected) in [
            ("claude -p task", &[Agent::Claude][..]),
            ("sh -c make&&codex exec x|/usr/bin/gemini", &[Agent::Codex, Agent::Gemini]),
            ("npx -y @zed-industries/claude-code-acp@latest", &[Agent::Claude]),
            ("bunx opencode-ai run", &[Agent::Opencode]),
            ("rm -rf ~/.claude .codex ~/.local/share/opencode claude.md copilot-notes", &[]),
        ] {
            assert_eq!(Vec::from_iter(agents_in(line)), expected, "{line}");
        }
    }
}
