//! Running a program in a tree, on the caller's terminal.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use withy_os::Exit;
use withy_store::TreeRecord;
use withy_trees::{Code, Error, Flag, Hint, IoContext, Result, Verb, hint};

use crate::agent::environment;
use crate::agent::fence::environments;
use crate::agent::profile::choose_agent;
use crate::context::Context;
use crate::state::authority::require_user;

/// Resolves `word`, which may be an agent's name, to a program. Refuses one that is not
/// installed, unless it has a relative path and so may come with the tree.
pub(crate) fn program_to_open(cx: &Context, word: &OsStr) -> Result<OsString> {
    if let Some(name) = word.to_str().filter(|name| cx.config.agent_names().contains(name)) {
        return Ok(choose_agent(cx, Some(name))?.0.program.into());
    }
    let is_in_tree = Path::new(word).is_relative() && Path::new(word).components().count() > 1;
    if is_in_tree || which::which_in(word, cx.caller.environment.get("PATH"), "/").is_ok() {
        return Ok(word.into());
    }
    Err(Error::usage(Code::NoProgram, format!("there is no program `{}`", word.display())).hint(
        hint!["its arguments go after `--`, as in ", Flag::Exec.value("claude -- --model opus")],
    ))
}

/// Runs a program in a tree, on the caller's terminal. The tree cannot be removed meanwhile.
pub(crate) fn exec(
    cx: &Context,
    tree: &TreeRecord,
    program: &OsStr,
    args: &[OsString],
) -> Result<Exit> {
    require_user(cx, &format!("use {}, which has no fence", Hint::from(Verb::Exec)))?;
    let (_visit, tree) = cx.trees.visit(&tree.id)?;
    let inside = cx.caller.cwd.as_ref().filter(|cwd| cwd.starts_with(&tree.path));
    let cwd = inside.unwrap_or(&tree.path);
    let mut environment = environment::in_tree(&cx.caller.environment, &tree, cwd);
    environments::separate(cx, &tree, &mut environment);
    let mut command = environment.command(program);
    command.args(args).current_dir(cwd);
    let exit = withy_os::run_in_foreground(command).at("run", program.as_ref())?;
    cx.store().touch_tree(&tree.id)?;
    Ok(exit)
}
