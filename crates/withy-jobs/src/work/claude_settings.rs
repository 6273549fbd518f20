//! Withy's two hooks in the user's settings for Claude Code.
//!
//! They are installed and removed together: with only the first, Claude Code would remove a tree by
//! force.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use withy_os::real_path;
use withy_trees::{Code, Error, IoContext, Result, read_text};

use crate::config::rewrite;
use crate::context::Context;
use crate::model::Caller;
use crate::state::authority::require_user;

/// Each event, and the arguments of its command.
const HOOKS: [(&str, &str); 2] =
    [("WorktreeCreate", " hook claude-create"), ("WorktreeRemove", " hook claude-remove")];

/// Long enough for a slow checkout and its setup script.
const TIMEOUT_SECONDS: u32 = 1800;

const MAX_BYTES: u64 = 8 << 20;

/// A change to the settings that has not been written yet.
#[derive(Debug)]
#[non_exhaustive]
pub struct HookChange {
    pub file: PathBuf,
    /// Withy's part of the settings, which is to be added or removed.
    pub part: Value,
    before: String,
    /// `None` if the file needs no change.
    after: Option<String>,
}

/// Plans the change that installs both hooks if they are `wanted`, and otherwise removes them.
pub(crate) fn plan_claude_hooks(cx: &Context, wanted: bool) -> Result<HookChange> {
    require_user(cx, "change the settings of Claude Code")?;
    let file = settings_file(&cx.caller)?;
    let before = read(&file)?;
    let wrong = |problem: String| {
        Error::usage(Code::BadSettings, format!("{}: {problem}", file.display()))
            .hint("fix that file, then try again")
    };
    let old: Map<_, _> = match before.trim() {
        "" => Map::new(),
        _ => serde_json::from_str(&before).map_err(|error| wrong(error.to_string()))?,
    };
    let (mut new, mut part) = (old.clone(), Map::new());
    let events = new.entry("hooks").or_insert(json!({})).as_object_mut();
    let events = events.ok_or_else(|| wrong("`hooks` is not an object".into()))?;
    for (event, words) in HOOKS {
        let groups = events.entry(event).or_insert(json!([])).as_array_mut();
        let groups = groups.ok_or_else(|| wrong(format!("`{event}` is not an array")))?;
        let own = take_own(groups, words);
        if wanted {
            require_no_other(&file, event, groups)?;
            let command = format!("{}{words}", program(&cx.caller)?);
            let usual =
                json!({ "type": "command", "command": command, "timeout": TIMEOUT_SECONDS });
            let hook = own.into_iter().find(|hook| hook["command"] == command);
            *groups = vec![json!({ "hooks": [hook.unwrap_or(usual)] })];
            part.insert(event.into(), json!(groups));
        } else if !own.is_empty() {
            part.insert(event.into(), json!([{ "hooks": own }]));
        }
        if groups.is_empty() {
            events.shift_remove(event);
        }
    }
    if events.is_empty() {
        new.shift_remove("hooks");
    }
    let after = (!part.is_empty() && new != old).then(|| format!("{:#}\n", Value::from(new)));
    Ok(HookChange { file, part: json!({ "hooks": part }), before, after })
}

impl HookChange {
    pub fn is_needed(&self) -> bool {
        self.after.is_some()
    }

    pub fn write(&self) -> Result<()> {
        // The file may have changed while the user was being asked.
        if read(&self.file)? != self.before {
            let message = format!("{} has changed meanwhile", self.file.display());
            return Err(Error::refused(Code::Changed, message).hint("try again"));
        }
        self.after.as_ref().map_or(Ok(()), |text| rewrite(&self.file, text))
    }
}

/// Removes and returns the hooks whose commands end in `words`, and drops groups that become empty.
fn take_own(groups: &mut Vec<Value>, words: &str) -> Vec<Value> {
    let is_own = |hook: &mut Value| hook["command"].as_str().is_some_and(|it| it.ends_with(words));
    let mut own = Vec::new();
    groups.retain_mut(|group| match group.get_mut("hooks").and_then(Value::as_array_mut) {
        Some(hooks) => {
            own.extend(hooks.extract_if(.., is_own));
            !hooks.is_empty()
        }
        None => true,
    });
    own
}

/// Claude Code runs all hooks of an event, so another would create a second tree or delete Withy's.
fn require_no_other(file: &Path, event: &str, groups: &[Value]) -> Result<()> {
    if groups.is_empty() {
        return Ok(());
    }
    Err(Error::refused(Code::HookTaken, format!("{} has another {event} hook", file.display()))
        .listing(groups)
        .hint("take it out first; what it sets up can go into .withy/setup.sh"))
}

fn settings_file(caller: &Caller) -> Result<PathBuf> {
    let variable = |name| caller.environment.get(name).filter(|value| !value.is_empty());
    let dir = variable("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    let dir = dir
        .or_else(|| Some(Path::new(caller.environment.home()?).join(".claude")))
        .ok_or_else(|| {
            Error::usage(Code::BadHome, "there is no home directory")
                .hint("set HOME or CLAUDE_CONFIG_DIR")
        })?;
    Ok(dir.join("settings.json"))
}

/// This program's path, quoted for a shell. It survives an upgrade and needs no PATH.
fn program(caller: &Caller) -> Result<String> {
    // An AppImage runs from a copy in a cache, which the next version does not replace.
    let image = caller.environment.get("WITHY_APPIMAGE").filter(|image| !image.is_empty());
    let own = image.map_or(caller.program.clone(), PathBuf::from);
    let on_path = which::which_in("withy", caller.environment.get("PATH"), "/").ok();
    let path = on_path.filter(|link| real_path(link).ok() == real_path(&own).ok()).unwrap_or(own);
    let quoted = path.to_str().and_then(|path| shlex::try_quote(path).ok());
    quoted.map(String::from).ok_or_else(|| {
        Error::failed(Code::BadPath, format!("{} cannot be named in JSON", path.display()))
            .hint("install withy at a path that is UTF-8")
    })
}

fn read(file: &Path) -> Result<String> {
    match withy_os::file::open(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(String::new()),
        opened => read_text(opened.at("read", file)?, MAX_BYTES, &file.display().to_string()),
    }
}
