//! The variables of whatever runs in a tree.

use std::path::Path;

use withy_os::Environment;
use withy_store::TreeRecord;

/// `inherited`, for a program that starts in `cwd` inside `tree`.
pub(crate) fn in_tree(inherited: &Environment, tree: &TreeRecord, cwd: &Path) -> Environment {
    let mut environment = withy_git::environment_for_children(inherited);
    // A first run of `dotnet` would otherwise edit the user's PATH.
    environment.set_default("DOTNET_ADD_GLOBAL_TOOLS_TO_PATH", "0");
    environment.set_default("DOTNET_SKIP_FIRST_TIME_EXPERIENCE", "1");
    environment.set("WITHY_SOURCE_TREE_PATH", &tree.source);
    environment.set("WITHY_WORKTREE_PATH", &tree.path);
    environment.set("WITHY_NAME", tree.name.as_str());
    // Programs that trust these would work in the source.
    environment.set("PWD", cwd);
    environment.remove("OLDPWD");
    environment
}
