//! What Claude Code takes from the main checkout in a worktree: its local settings, MCP servers and
//! memory, and the skills and their like that the tree lacks.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use withy_agents::Inherited;
use withy_os::Dir;
use withy_trees::{IoContext, Result};

use super::{Search, option, parse_jsonc, read_jsonc};

/// The directories of `.claude` for which Claude Code falls back to the main checkout's.
const SHARED_DIRS: [&str; 3] = ["agents", "commands", "skills"];

/// Claude Code shortens a longer name for a project, with a hash of its own.
const MAX_PROJECT_NAME: usize = 200;

pub(super) fn inherit(search: &Search<'_>, args: &[String]) -> Result<Inherited> {
    let has_flag = |flag: &str| args.iter().any(|arg| arg == flag);
    let reads = |source: &str| {
        !["--bare", "--restricted", "--safe-mode"].into_iter().any(has_flag)
            && option(args, "--setting-sources").is_none_or(|list| list.contains(source))
    };
    let prompts = ["--append-system-prompt", "--append-system-prompt-file"];
    let has_users_prompt = prompts.iter().any(|name| option(args, name).is_some());
    let mut inherited = Inherited { has_users_prompt, ..Inherited::default() };
    if let Some(main) = search.hidden_main() {
        let project = project_entry(search, main);
        inherited.settings = disabled_servers(&project);
        if let Some(dir) = memory_dir(search, main) {
            inherited.settings["autoMemoryDirectory"] = dir.to_string_lossy().into();
        }
        if reads("local") {
            let local = read_jsonc(&main.join(".claude/settings.local.json"));
            add(
                &mut inherited.settings,
                anchored(local.filter(Value::is_object).unwrap_or_default(), search.cwd),
            );
            if !has_flag("--strict-mcp-config") {
                inherited.mcp_servers =
                    project["mcpServers"].as_object().cloned().unwrap_or_default();
            }
        }
        if reads("project") {
            let links = search.scratch.join("main");
            inherited.dirs.extend(link_shared_dirs(search, main, &links).at("create", &links)?);
        }
    }
    // Only one `--settings` counts, so Withy's must include the user's.
    if let Some(given) = option(args, "--settings") {
        inherited.has_users_settings = true;
        let file = search.cwd.join(given);
        let inline = || Some(anchored(parse_jsonc(given)?, search.cwd));
        let settings = inline().or_else(|| Some(anchored(read_jsonc(&file)?, file.parent()?)));
        match settings.filter(Value::is_object) {
            Some(settings) => add(&mut inherited.settings, settings),
            // Claude Code refuses it.
            None => inherited.settings = Value::Null,
        }
    }
    Ok(inherited)
}

fn config_dir(search: &Search<'_>) -> PathBuf {
    search.variable("CLAUDE_CONFIG_DIR").unwrap_or_else(|| search.home().join(".claude"))
}

/// What `.claude.json` has about the project in `main`.
fn project_entry(search: &Search<'_>, main: &Path) -> Value {
    let dir = search.variable("CLAUDE_CONFIG_DIR").unwrap_or_else(|| search.home());
    let key = main.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    let all = read_jsonc(&config_dir(search).join(".config.json"))
        .or_else(|| read_jsonc(&dir.join(".claude.json")));
    all.unwrap_or_default()["projects"][&key].clone()
}

/// Settings that keep off the MCP servers which the user has turned off for `project`.
fn disabled_servers(project: &Value) -> Value {
    let names = |key: &str| project[key].as_array().cloned().unwrap_or_default();
    let by_name = names("disabledMcpServers").into_iter().map(|name| json!({ "serverName": name }));
    let lists = [
        ("disabledMcpjsonServers", names("disabledMcpjsonServers")),
        ("deniedMcpServers", by_name.collect()),
    ];
    lists.into_iter().filter(|(_, list)| !list.is_empty()).collect()
}

/// The directory with the memory of `main`, unless the user has chosen another.
fn memory_dir(search: &Search<'_>, main: &Path) -> Option<PathBuf> {
    let config = config_dir(search);
    let mut files = vec![config.join("settings.json")];
    files.extend(
        ["settings.json", "settings.local.json"].map(|name| search.cwd.join(".claude").join(name)),
    );
    let is_chosen = search.variable("CLAUDE_CODE_PROJECT_DIR_NAME").is_some()
        || files
            .iter()
            .filter_map(|it| read_jsonc(it))
            .any(|it| it["autoMemoryDirectory"].is_string());
    if is_chosen {
        return None;
    }
    let spell =
        |unit| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
    let name: String = main.to_string_lossy().encode_utf16().map(spell).collect();
    let projects = config.join("projects");
    if name.len() <= MAX_PROJECT_NAME {
        return Some(projects.join(name).join("memory"));
    }
    let start = name.get(..MAX_PROJECT_NAME)?;
    let mut dirs = projects.read_dir().ok()?.flatten();
    let dir = dirs.find(|dir| dir.file_name().to_string_lossy().starts_with(start))?;
    Some(dir.path().join("memory"))
}

/// Makes `links` a directory with just the shared directories of `main`, and returns it if there are
/// any. Given `main` itself, Claude Code would edit its files without asking.
fn link_shared_dirs(search: &Search<'_>, main: &Path, links: &Path) -> io::Result<Option<PathBuf>> {
    let at = |root: &Path, name: &str| root.join(".claude").join(name);
    let is_needed = |name: &&str| at(main, name).is_dir() && !at(&search.tree.path, name).exists();
    let needed: Vec<_> = SHARED_DIRS.into_iter().filter(is_needed).collect();
    // Few users may make links on Windows.
    if needed.is_empty() || withy_os::IS_WINDOWS {
        return Ok(None);
    }
    if links.exists() {
        Dir::open(links)?.remove_all(b".claude")?;
    }
    withy_os::create_private_dir(&links.join(".claude"))?;
    let dir = Dir::open(&links.join(".claude"))?;
    for name in needed {
        dir.create_link(name.as_bytes(), at(main, name).as_os_str().as_encoded_bytes())?;
    }
    Ok(Some(links.into()))
}

/// Spells out the paths in `settings` that start from `root`, so that they can move to another file.
fn anchored(mut settings: Value, root: &Path) -> Value {
    let mut rewrite = |pointer: String, change: &dyn Fn(&str) -> Option<String>| {
        for item in
            settings.pointer_mut(&pointer).and_then(Value::as_array_mut).into_iter().flatten()
        {
            if let Some(changed) = item.as_str().and_then(change) {
                *item = changed.into();
            }
        }
    };
    for list in ["allow", "ask", "deny"] {
        rewrite(format!("/permissions/{list}"), &|rule| {
            let (tool, rest) = rule.split_once("(/")?;
            let is_from_root = ["Read", "Edit", "Write"].contains(&tool) && !rest.starts_with('/');
            is_from_root.then(|| format!("{tool}(/{}/{rest}", as_pattern(root)))
        });
    }
    for list in ["allowRead", "allowWrite", "denyRead", "denyWrite"] {
        rewrite(format!("/sandbox/filesystem/{list}"), &|path| {
            (!path.starts_with(['/', '~'])).then(|| root.join(path).to_string_lossy().into())
        });
    }
    settings
}

/// Spells `path` as rules do: `C:\dir` is `/c/dir`.
fn as_pattern(path: &Path) -> String {
    let path = path.to_string_lossy();
    match path.split_once(":\\") {
        Some((drive, rest)) if withy_os::IS_WINDOWS => {
            format!("/{}/{}", drive.to_lowercase(), rest.replace('\\', "/"))
        }
        _ => path.into(),
    }
}

/// Adds `upper` to `lower` as Claude Code does: objects and lists are joined, and all else replaces.
fn add(lower: &mut Value, upper: Value) {
    match (lower, upper) {
        (_, Value::Null) => {}
        (Value::Object(lower), Value::Object(upper)) => {
            for (key, value) in upper {
                add(lower.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(lower), Value::Array(upper)) => lower.extend(upper),
        (lower, upper) => *lower = upper,
    }
}
