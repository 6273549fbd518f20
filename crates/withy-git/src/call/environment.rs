//! The environment of git, and of programs that may call it.

use withy_os::Environment;

/// The output of `git rev-parse --local-env-vars`, apart from configuration, plus three similar
/// variables. Inherited from a hook or an alias, any of them would point git at the user's own
/// checkout.
const SELECTORS: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REFERENCE_BACKEND",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// These would change the meaning of Withy's own calls, or the metadata of its commits.
const MODIFIERS: &[&str] = &[
    "GIT_ATTR_SOURCE",
    "GIT_AUTHOR_DATE",
    "GIT_COMMITTER_DATE",
    "GIT_DIFF_OPTS",
    "GIT_EXTERNAL_DIFF",
    "GIT_GLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_REFLOG_ACTION",
];

/// Adapts `inherited` for a program that runs in a tree.
///
/// Automatic maintenance is off in it, so that ending a job never kills a repack of the shared
/// object store.
pub fn environment_for_children(inherited: &Environment) -> Environment {
    let mut environment = inherited.clone();
    SELECTORS.iter().for_each(|name| environment.remove(name));
    add_config(&mut environment, "'gc.auto=0' 'maintenance.auto=false'");
    if withy_os::IS_WINDOWS {
        // A tree's path is longer than its source's.
        add_config(&mut environment, "'core.longpaths=true'");
    }
    environment
}

/// Makes `git gc` leave the reflogs alone, and so lock nothing of other worktrees.
pub fn keep_reflogs(environment: &mut Environment) {
    add_config(environment, "'gc.reflogExpire=never' 'gc.reflogExpireUnreachable=never'");
}

fn add_config(environment: &mut Environment, settings: &str) {
    // Unlike `GIT_CONFIG_KEY_n`, this survives agents that drop every name with `KEY` in it.
    environment.append("GIT_CONFIG_PARAMETERS", " ", settings);
}

/// Adapts `inherited` for Withy's own calls.
pub(crate) fn environment_for_git(inherited: &Environment) -> Environment {
    let mut environment = environment_for_children(inherited);
    MODIFIERS.iter().for_each(|name| environment.remove(name));
    environment
}
