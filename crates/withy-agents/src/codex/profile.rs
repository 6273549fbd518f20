//! The user's permission profile, fitted to the job's access.
//!
//! Codex ignores `default_permissions` once it is given a sandbox mode. So a user who has a profile
//! gets that instead, with its entries overridden for this run. It keeps its name: Codex saves that
//! with the thread, and resumes no thread whose profile it cannot find.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::config::merge;
use crate::turn::Task;
use crate::{Access, source};

const WORKSPACE_ROOTS: &str = ":workspace_roots";
const TEMPORARY: [&str; 2] = [":tmpdir", ":slash_tmp"];
/// Codex mounts over these unless they have an entry, and fails where it cannot create them in `/`.
const GUARDED_AT_ROOT: [&str; 4] = ["/.agents", "/.aws", "/.codex", "/.git"];

#[derive(Debug)]
pub(crate) struct Profile {
    pub(crate) name: String,
    table: Value,
}

impl Profile {
    /// Builds the profile for `task` from the user's `config`. Returns `None` if a sandbox mode is
    /// enough.
    pub(crate) fn for_task(config: &Value, task: &Task) -> Result<Option<Self>, String> {
        let name = config["default_permissions"].as_str().filter(|name| !is_built_in(name));
        let Some(name) = name else { return Ok(task.has_only_fence.then(Self::network_only)) };
        if task.has_only_fence {
            return Err(format!(
                "its permission profile `{name}` needs Codex's sandbox, which cannot start inside \
                 the fence here; let sandboxes nest, or run the job without the fence"
            ));
        }
        let mut table = resolve(name, &config["permissions"])?;
        let mut entries = Entries::of(&table["filesystem"]);
        entries.deny_copies(task);
        match task.access {
            Access::Read => entries.forbid_writes(),
            Access::Write => entries.confine_writes(task),
            Access::Full if entries.has_denial() => entries.allow_all_but_denied(),
            Access::Full => return Ok(None),
        }
        entries.allow_own_dirs(task);
        let overrides = json!({
            "filesystem": entries.0,
            "network": { "enabled": task.access == Access::Full },
            // The working directory may be only a subdirectory of the tree.
            "workspace_roots": { task.tree.to_string_lossy(): true },
        });
        merge(&mut table, &overrides);
        // The entries of the built-in that it extends are in `filesystem` now.
        if table["extends"] == ":workspace" {
            table["extends"] = ":read-only".into();
        }
        Ok(Some(Self { name: name.to_owned(), table }))
    }

    /// Denies only the network. For that Codex uses a system call filter, and no bubblewrap.
    fn network_only() -> Self {
        let table = json!({ "filesystem": { ":root": "write" }, "network": { "enabled": false } });
        Self { name: "withy-fenced".into(), table }
    }

    /// The config that selects this profile.
    pub(crate) fn settings(&self) -> [(&'static str, Value); 2] {
        [
            ("default_permissions", json!(self.name)),
            ("permissions", json!({ &self.name: self.table })),
        ]
    }
}

fn is_built_in(name: &str) -> bool {
    name.starts_with(':')
}

/// Resolves the profile `name` with all that it inherits. The result `extends` at most a built-in.
fn resolve(name: &str, profiles: &Value) -> Result<Value, String> {
    let mut chain: Vec<(&str, &Value)> = Vec::new();
    let mut parent = Some(name);
    while let Some(name) = parent.filter(|name| !is_built_in(name)) {
        let profile = &profiles[name];
        if !profile.is_object() || chain.iter().any(|(seen, _)| *seen == name) {
            return Err(format!("its permission profile `{name}` is undefined or extends itself"));
        }
        chain.push((name, profile));
        parent = profile["extends"].as_str();
    }
    let mut resolved = json!({});
    if parent == Some(":workspace") {
        let writable = TEMPORARY.into_iter().map(|directory| (directory, "write"));
        resolved["filesystem"] = writable.collect();
    }
    for (_, profile) in chain.into_iter().rev() {
        merge(&mut resolved, profile);
    }
    if let Some(fields) = resolved.as_object_mut() {
        fields.remove("extends");
        fields.extend(parent.map(|parent| ("extends".to_owned(), parent.into())));
    }
    Ok(resolved)
}

/// A profile's `filesystem`: for each path an access, or a table of accesses for paths below it.
struct Entries(Map<String, Value>);

impl Entries {
    fn of(filesystem: &Value) -> Self {
        Self(filesystem.as_object().cloned().unwrap_or_default())
    }

    fn has_denial(&self) -> bool {
        let mut tables = self.0.values().filter_map(Value::as_object);
        self.0.values().any(is_denial) || tables.any(|table| table.values().any(is_denial))
    }

    /// Denies in the tree what is denied in the source.
    fn deny_copies(&mut self, task: &Task) {
        let mut denied = Vec::new();
        for (path, entry) in &self.0 {
            let below = entry.as_object().into_iter().flatten();
            let below = below.filter(|(_, access)| is_denial(access));
            denied.extend(below.map(|(rest, _)| format!("{path}/{rest}")));
            denied.extend(is_denial(entry).then(|| path.clone()));
        }
        for copy in denied.iter().filter_map(|path| source::in_tree(path, task)) {
            self.0.insert(copy.to_string_lossy().into_owned(), "deny".into());
        }
    }

    fn forbid_writes(&mut self) {
        self.0.values_mut().for_each(|entry| replace(entry, "write", "read"));
        self.add_defaults(WORKSPACE_ROOTS, &json!({ ".": "read" }));
    }

    /// Leaves only the tree and temporary directories writable, as far as the profile does.
    fn confine_writes(&mut self, task: &Task) {
        self.add_defaults(WORKSPACE_ROOTS, &json!({ ".": "write" }));
        let in_workspace = self.0.get(WORKSPACE_ROOTS).and_then(Value::as_object);
        let mut writable = in_workspace.cloned().unwrap_or_default();
        writable.retain(|_, access| access == "write");
        for (path, entry) in &mut self.0 {
            let is_in_tree = Path::new(path).starts_with(&task.tree);
            if !is_in_tree && !TEMPORARY.contains(&path.as_str()) {
                replace(entry, "write", "read");
            }
        }
        // The tree is made writable by its path. The other roots must stay, for what is denied in them.
        if !writable.is_empty() {
            let writable = Value::Object(writable);
            for root in [&task.tree, &task.cwd] {
                self.add_defaults(&root.to_string_lossy(), &writable);
            }
        }
    }

    fn allow_all_but_denied(&mut self) {
        self.0.values_mut().for_each(|entry| replace(entry, "read", "write"));
        self.0.entry(":root").or_insert_with(|| "write".into());
        if cfg!(target_os = "linux") {
            for path in GUARDED_AT_ROOT {
                self.0.entry(path).or_insert_with(|| "write".into());
            }
        }
        // A worktree's `.git` is a file, and Codex's sandbox does not start if that is writable.
        if let Some(access) = self.0.get_mut(WORKSPACE_ROOTS).and_then(|it| it.get_mut(".git")) {
            replace(access, "write", "read");
        }
    }

    /// Codex keeps a git directory read-only unless it has an entry of its own.
    fn allow_own_dirs(&mut self, task: &Task) {
        self.0.extend(task.writable_dirs().map(|dir| (dir.into(), "write".into())));
    }

    /// Sets the accesses in `defaults` for the paths below `root` that have none.
    fn add_defaults(&mut self, root: &str, defaults: &Value) {
        let mut table = defaults.clone();
        match self.0.get(root) {
            Some(Value::String(access)) => merge(&mut table, &json!({ ".": access })),
            Some(own) => merge(&mut table, own),
            None => {}
        }
        self.0.insert(root.to_owned(), table);
    }
}

/// Whether `access` denies. "none" is the older spelling.
fn is_denial(access: &Value) -> bool {
    access == "deny" || access == "none"
}

fn replace(entry: &mut Value, old: &str, new: &str) {
    match entry {
        Value::Object(table) => table.values_mut().for_each(|access| replace(access, old, new)),
        access if access == old => *access = new.into(),
        _ => {}
    }
}
