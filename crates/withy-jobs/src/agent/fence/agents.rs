//! Each agent's own state: its login and its saved conversations.

use withy_agents::Agent;

use super::{Opening, Places};
use crate::model::Profile;

pub(super) fn openings(profile: &Profile, places: &Places<'_>) -> Vec<Opening> {
    let by_program = || Agent::built_in().find(|it| profile.program.ends_with(it.name()));
    let agent = match profile.agent {
        Agent::Acp => by_program().unwrap_or(Agent::Acp),
        known => known,
    };
    let dirs = match agent {
        Agent::Codex | Agent::CodexExec => vec![places.variable_or("CODEX_HOME", ".codex")],
        Agent::Claude => vec![places.variable_or("CLAUDE_CONFIG_DIR", ".claude")],
        Agent::Opencode => [places.config(), places.data(), places.state()]
            .map(|dir| Some(dir?.join("opencode")))
            .into(),
        Agent::Copilot => vec![places.variable_or("COPILOT_HOME", ".copilot")],
        Agent::Gemini => {
            vec![places.variable_or("GEMINI_CLI_HOME", "").map(|home| home.join(".gemini"))]
        }
        Agent::Acp => Vec::new(),
    };
    let file = if agent == Agent::Claude { places.in_home(".claude.json") } else { None };
    dirs.into_iter().flatten().map(Opening::dir).chain(file.map(Opening::existing)).collect()
}
