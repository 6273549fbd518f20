//! The environment of programs that run in a tree.

use std::env::{join_paths, split_paths};
use std::path::Path;

use withy_os::Environment;
use withy_store::TreeRecord;

use super::fence::tools;
use crate::context::Context;
use crate::model::LOG_VARIABLE;

/// Adapts `inherited` for a program that starts in `cwd` inside `tree`.
pub(crate) fn in_tree(inherited: &Environment, tree: &TreeRecord, cwd: &Path) -> Environment {
    let mut environment = withy_git::environment_for_children(inherited);
    // A `withy` in there would mix its log into the output of a job or a check.
    environment.remove(LOG_VARIABLE);
    // A first run of `dotnet` would otherwise edit the user's PATH.
    environment.set_default("DOTNET_ADD_GLOBAL_TOOLS_TO_PATH", "0");
    environment.set_default("DOTNET_SKIP_FIRST_TIME_EXPERIENCE", "1");
    describe(tree, &mut environment);
    // Programs that trust these would work in the source.
    environment.set("PWD", cwd);
    environment.remove("OLDPWD");
    activate_own_virtualenv(inherited, tree, &mut environment);
    environment
}

/// The environment of a turn or a check that starts in `cwd` inside `tree`.
pub(crate) fn for_job(cx: &Context, tree: &TreeRecord, cwd: &Path) -> Environment {
    let mut environment = in_tree(&cx.caller.environment, tree, cwd);
    // The fence closes the registrations of the other worktrees.
    if tree.is_direct() {
        withy_git::keep_reflogs(&mut environment);
    }
    tools::keep_apart(cx, tree, &mut environment);
    environment
}

/// The minimal environment of a repository's script, plus the variables that the user passes.
pub(crate) fn for_script(cx: &Context, tree: &TreeRecord) -> Environment {
    let inherited = &cx.caller.environment;
    let names = ["PATH", "LANG", "LC_ALL"].iter().chain(Environment::ESSENTIAL).copied();
    let names = names.chain(cx.config.setup.env.iter().map(String::as_str));
    let mut environment =
        names.filter_map(|name| Some((name.into(), inherited.get(name)?.into()))).collect();
    describe(tree, &mut environment);
    tools::name_caches(cx, tree, &mut environment);
    tools::keep_apart(cx, tree, &mut environment);
    activate_own_virtualenv(inherited, tree, &mut environment);
    environment
}

/// Swaps an activated virtualenv of the source for the tree's copy. Else `pytest` would test the
/// source's code, and `pip` install there.
fn activate_own_virtualenv(
    inherited: &Environment,
    tree: &TreeRecord,
    environment: &mut Environment,
) {
    let swapped = || {
        let theirs = Path::new(inherited.get("VIRTUAL_ENV")?);
        let own =
            tree.path.join(withy_os::real_path(theirs).ok()?.strip_prefix(&tree.source).ok()?);
        own.join("pyvenv.cfg").is_file().then_some(())?;
        let dirs = split_paths(inherited.get("PATH")?)
            .map(|dir| dir.strip_prefix(theirs).map_or(dir.clone(), |rest| own.join(rest)));
        Some((join_paths(dirs).ok()?, own))
    };
    if let Some((path, own)) = swapped() {
        environment.set("PATH", path);
        environment.set("VIRTUAL_ENV", own);
    }
}

fn describe(tree: &TreeRecord, environment: &mut Environment) {
    environment.set("WITHY_SOURCE_TREE_PATH", &tree.source);
    environment.set("WITHY_WORKTREE_PATH", &tree.path);
    environment.set("WITHY_NAME", tree.name.as_str());
    match tree.port {
        Some(port) => environment.set("WITHY_PORT", port.to_string()),
        None => environment.remove("WITHY_PORT"),
    }
}
