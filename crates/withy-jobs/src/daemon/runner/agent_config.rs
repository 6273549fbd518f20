//! Reading the user's config files of agents that cannot report their settings, so that a job keeps
//! their restrictions.
//!
//! A file that is missing or broken is left out. The agent reports the latter itself.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use withy_agents::Agent;
use withy_os::{Environment, LogFailure, file};
use withy_store::TreeRecord;

/// The layers for [`Turn::agent_config`](withy_agents::Turn), for `agent` started in `cwd` with
/// the user's `args`.
pub(super) fn read(
    agent: Agent,
    args: &[String],
    environment: &Environment,
    tree: &TreeRecord,
    cwd: &Path,
) -> Vec<Value> {
    let places = ConfigSearch { environment, tree, cwd };
    match agent {
        // `Codex` may fall back to `CodexExec`.
        Agent::Codex | Agent::CodexExec => places.codex(codex_profile(args)),
        Agent::Opencode => places.opencode(),
        Agent::Gemini => places.gemini(),
        Agent::Claude | Agent::Copilot | Agent::Acp => Vec::new(),
    }
}

struct ConfigSearch<'a> {
    environment: &'a Environment,
    tree: &'a TreeRecord,
    cwd: &'a Path,
}

impl ConfigSearch<'_> {
    fn codex(&self, profile: Option<&str>) -> Vec<Value> {
        let home = self.variable("CODEX_HOME").unwrap_or_else(|| self.home().join(".codex"));
        let mut own = vec![PathBuf::from("/etc/codex/config.toml"), home.join("config.toml")];
        own.extend(profile.map(|name| home.join(format!("{name}.config.toml"))));
        let mut layers: Vec<_> = own.iter().filter_map(|path| read_toml(path)).collect();

        // A worktree is trusted as its main checkout is.
        let projects = [self.cwd, &self.tree.path].into_iter().chain(self.tree.repo.parent());
        let trust_of = |project: &Path| {
            let key = project.to_string_lossy();
            layers.iter().rev().find_map(|layer| layer["projects"][&*key]["trust_level"].as_str())
        };
        if projects.filter_map(trust_of).next() == Some("trusted") {
            let files = self.project_dirs().map(|dir| dir.join(".codex/config.toml"));
            layers.extend(files.filter_map(|path| read_toml(&path)));
        }
        layers
    }

    fn opencode(&self) -> Vec<Value> {
        let in_dir = |dir: PathBuf| ["opencode.json", "opencode.jsonc"].map(|name| dir.join(name));
        let base = self.variable("XDG_CONFIG_HOME").unwrap_or_else(|| self.home().join(".config"));
        let mut files = vec![base.join("opencode/config.json")];
        files.extend(in_dir(base.join("opencode")));
        files.extend(self.variable("OPENCODE_CONFIG"));
        files.extend(self.project_dirs().flat_map(in_dir));
        let hidden = self.project_dirs().chain([self.home()]).map(|dir| dir.join(".opencode"));
        files.extend(hidden.chain(self.variable("OPENCODE_CONFIG_DIR")).flat_map(in_dir));

        let inline = |name| parse_jsonc(self.environment.get(name)?.to_str()?);
        let permission = inline("OPENCODE_PERMISSION").map(|it| json!({ "permission": it }));
        let layers = files.iter().filter_map(|path| read_jsonc(path));
        layers.chain(inline("OPENCODE_CONFIG_CONTENT")).chain(permission).collect()
    }

    fn gemini(&self) -> Vec<Value> {
        let home = self.variable("GEMINI_CLI_HOME").unwrap_or_else(|| self.home());
        let settings = read_jsonc(&home.join(".gemini/settings.json")).unwrap_or_default();
        let listed = |key: &str| -> Vec<_> {
            let paths = settings[key].as_array().into_iter().flatten().filter_map(Value::as_str);
            let resolve = |path: &str| match path.strip_prefix("~/") {
                Some(rest) => home.join(rest),
                None => self.cwd.join(path),
            };
            paths.map(resolve).collect()
        };
        let mut places = listed("policyPaths");
        if places.is_empty() {
            places.push(home.join(".gemini/policies"));
        }
        places.extend(listed("adminPolicyPaths"));
        places.into_iter().flat_map(toml_files).filter_map(|path| read_toml(&path)).collect()
    }

    /// The directories from the root of the tree down to the working directory.
    fn project_dirs(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let dirs = self.cwd.ancestors().take_while(|dir| dir.starts_with(&self.tree.path));
        dirs.map(Path::to_path_buf).collect::<Vec<_>>().into_iter().rev()
    }

    fn home(&self) -> PathBuf {
        self.environment.home().unwrap_or("/".as_ref()).into()
    }

    fn variable(&self, name: &str) -> Option<PathBuf> {
        let value = self.environment.get(name).filter(|value| !value.is_empty());
        value.map(|path| self.cwd.join(path))
    }
}

/// The value of Codex's option `--profile`, or `-p`.
fn codex_profile(args: &[String]) -> Option<&str> {
    args.iter().enumerate().find_map(|(index, arg)| {
        if arg == "--profile" || arg == "-p" {
            args.get(index + 1).map(String::as_str)
        } else {
            ["--profile=", "-p=", "-p"].iter().find_map(|option| arg.strip_prefix(option))
        }
    })
}

/// The TOML files in the directory `place`, or else `place` itself.
fn toml_files(place: PathBuf) -> Vec<PathBuf> {
    let Ok(entries) = place.read_dir() else { return vec![place] };
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    files.sort();
    files
}

fn read_toml(path: &Path) -> Option<Value> {
    let parsed = toml::from_str(&read_file(path)?).ok();
    warn_if_broken(path, parsed)
}

fn read_jsonc(path: &Path) -> Option<Value> {
    warn_if_broken(path, parse_jsonc(&read_file(path)?))
}

fn read_file(path: &Path) -> Option<String> {
    match file::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        text => text.or_warn(format_args!("cannot read {}", path.display())),
    }
}

/// The parser's own message is left out, because it quotes the file, which may hold keys.
fn warn_if_broken(path: &Path, parsed: Option<Value>) -> Option<Value> {
    if parsed.is_none() {
        tracing::warn!("cannot parse {}", path.display());
    }
    parsed
}

/// Parses JSON that may have comments and trailing commas.
fn parse_jsonc(text: &str) -> Option<Value> {
    let mut rest = text.trim_start_matches('\u{feff}');
    let mut plain = String::with_capacity(rest.len());
    let mut is_in_string = false;
    while let Some(next) = rest.chars().next() {
        let mut length = next.len_utf8();
        match next {
            '"' => is_in_string = !is_in_string,
            '\\' => length = rest.ceil_char_boundary(2),
            _ if is_in_string => {}
            '/' => {
                rest = match rest.strip_prefix("/*") {
                    Some(comment) => comment.split_once("*/")?.1,
                    None => rest.strip_prefix("//")?.split_once('\n').unwrap_or_default().1,
                };
                continue;
            }
            '}' | ']' => {
                let before = plain.trim_end();
                plain.truncate(before.strip_suffix(',').unwrap_or(before).len());
            }
            _ => {}
        }
        plain.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    serde_json::from_str(&plain).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_codex_profile_is_found_in_each_spelling() {
        for line in ["--oss --profile work", "--profile=work", "-p work --oss", "-pwork", "-p=work"]
        {
            let args: Vec<_> = line.split(' ').map(str::to_owned).collect();
            assert_eq!(codex_profile(&args), Some("work"), "{line}");
        }
        assert_eq!(codex_profile(&["--oss".into(), "-p".into()]), None);
    }

    #[test]
    fn comments_and_trailing_commas_count_only_outside_strings() {
        let text = "{ /* \" */ \"a\": [\"é // \\\",]\", 1, ], // b\n } // end";
        assert_eq!(parse_jsonc(text), Some(json!({ "a": ["é // \",]", 1] })));
        for broken in ["{ /* ", "{} /", "\"\\", "\"\\é\""] {
            assert_eq!(parse_jsonc(broken), None, "{broken}");
        }
    }
}
