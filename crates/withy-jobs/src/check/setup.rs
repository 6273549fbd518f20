//! A repository's setup script: whether it may run, and running it.

use std::io::Read;
use std::path::Path;

use withy_git::Repository;
use withy_os::{Dir, Environment, Interrupted};
use withy_store::TreeRecord;
use withy_trees::{Code, Error, Flag, Lease, Result, SETUP_SCRIPT, Verb, hint};

use super::private_git::with_private_git;
use super::supervisor;
use super::supervisor::{SupervisorEvent, supervisor_command};
use crate::agent::environment;
use crate::agent::fence::{self, Denials, Fencing, HeldFence, Purpose, Request};
use crate::config::{LIMIT, REPOSITORY_CONFIG, RepositoryConfig};
use crate::context::Context;
use crate::model::Setup;

const TAIL_LINES: usize = 20;

/// Runs `$0` inside the fence, which sets `PWD`, and has no exit code for a missing interpreter.
const THROUGH_SHELL: &str = r#"unset PWD OLDPWD SHLVL _; exec "$0""#;

/// The setup of `repository`, if it has one. Refuses one that is not trusted.
pub(crate) fn plan_setup(
    cx: &Context,
    repository: &Repository,
    notes: &mut Vec<String>,
) -> Result<Option<Setup>> {
    let Some(script) = cx.trees.repository_file(repository, SETUP_SCRIPT)? else {
        return Ok(None);
    };
    let path = script.path.display();
    if !script.is_executable {
        notes
            .push(format!("{path} is not executable, so it does not run; `chmod +x` changes that"));
        return Ok(None);
    }
    let first_line = script.content.split(|&byte| byte == b'\n').next().unwrap_or_default();
    if first_line.ends_with(b"\r")
        || first_line.starts_with(b"\xef\xbb\xbf")
        || first_line.contains(&0)
    {
        return Err(Error::usage(
            Code::BadScript,
            format!("{path} has Windows line ends or a byte-order mark"),
        )
        .hint("save it as UTF-8 with LF line ends"));
    }
    if !cx.trees.is_trusted(&script)? {
        return Err(Error::refused(
            Code::Untrusted,
            format!("{path} is new or has changed, and is not trusted"),
        )
        .hint(hint![
            "read it, then run ",
            Verb::Trust,
            " in the repository; or add ",
            Flag::NoSetup
        ]));
    }
    let config = cx.trees.repository_file(repository, REPOSITORY_CONFIG)?;
    let own_limit = config
        .as_ref()
        .map(RepositoryConfig::parse)
        .transpose()?
        .and_then(|config| config.setup.timeout);
    let limit = own_limit.or(cx.config.setup.timeout).map_or(LIMIT, |span| span.0);
    Ok(Some(Setup { digest: script.digest(), limit }))
}

/// Runs `setup` in a tree, if there is one, and tells `say` first.
pub(crate) fn set_up(
    cx: &Context,
    setup: Option<&Setup>,
    lease: &Lease,
    tree: &TreeRecord,
    say: impl Fn(&str),
) -> Result<()> {
    let Some(setup) = setup else { return Ok(()) };
    // Creation passes a record from before the tree was registered.
    let tree = &cx.trees.record(&tree.id)?;
    let mut notes = Vec::new();
    let ran = with_private_git(cx, lease, &mut notes, || run_script(cx, setup, lease, tree, &say));
    notes.iter().for_each(|note| say(note));
    ran
}

#[tracing::instrument(name = "setup_script", level = "debug", skip_all, fields(tree = %tree.id))]
fn run_script(
    cx: &Context,
    setup: &Setup,
    lease: &Lease,
    tree: &TreeRecord,
    say: impl Fn(&str),
) -> Result<()> {
    let content = cx.store().trusted_script(&tree.repo, &setup.digest)?;
    let content = content.ok_or_else(|| {
        Error::failed(Code::Untrusted, format!("the trust in {SETUP_SCRIPT} was taken back"))
    })?;
    // Scripts find the tree from their own path, so the tree's copy runs if it is the trusted
    // one.
    let scratch = cx.home().scratch()?;
    let (script, remark) = if has_script(&tree.path, &content) {
        (tree.path.join(SETUP_SCRIPT), "")
    } else {
        (scratch.add_program("setup.sh", &content)?, ", from a copy: the tree lacks this version")
    };
    say(&format!("running {SETUP_SCRIPT}{remark}"));
    let environment = environment::for_script(cx, tree);
    let mut command = supervisor_command(cx, &tree.id, &environment, false);
    let fence = fence_of(cx, tree, &environment, &say)?;
    if let Some(fence) = &fence {
        let shell = fence.command(&environment, environment.shell());
        command.arg(shell.get_program()).args(shell.get_args()).args(["-c", THROUGH_SHELL]);
    }
    command.arg(script).current_dir(&tree.path);
    let cancel = cx.trees.git().cancel();
    let mut denials = Denials::default();
    let ending = supervisor::run(command, &[lease.lock()], &cancel.within(setup.limit), |event| {
        if let SupervisorEvent::Output(bytes) = event {
            denials.read(&String::from_utf8_lossy(bytes));
        }
    });
    let ending = ending.map_err(|error| error.during(SETUP_SCRIPT))?;

    let config = cx.caller.config_file.display();
    let (what, hint) = match ending.exit {
        Ok(0) => return Ok(()),
        Ok(code @ (126 | 127)) => (
            format!("failed with exit code {code}"),
            "check its first line, and that the programs which it calls are on PATH".into(),
        ),
        Ok(code) => (
            format!("failed with exit code {code}"),
            format!(
                "it sees only PATH, LANG, LC_ALL, WITHY_* and the places of caches; to pass more, \
                     such as HOME, put `env = [\"HOME\"]` under `[setup]` in {config}"
            ),
        ),
        Err(Interrupted::TimedOut) if cancel.check().is_ok() => (
            format!("timed out after {}", humantime::format_duration(setup.limit)),
            format!(
                "raise `timeout` under `[setup]` in {config}, or in the repository's {REPOSITORY_CONFIG}"
            ),
        ),
        Err(cause) => return Err(Error::from(cause).during(SETUP_SCRIPT)),
    };
    let refused = fence.map(|fence| denials.explain(cx, &fence, &tree.path).join("; "));
    let hint = refused.filter(|refused| !refused.is_empty()).unwrap_or(hint);
    let tail = String::from_utf8_lossy(&ending.tail);
    let lines: Vec<_> = tail.trim_end().lines().collect();
    let last = &lines[lines.len().saturating_sub(TAIL_LINES)..];
    Err(Error::failed(Code::Setup, format!("{SETUP_SCRIPT} {what}")).listing(last).hint(hint))
}

/// Returns the fence for the script in `tree`, unless its job and the caller both have none.
fn fence_of(
    cx: &Context,
    tree: &TreeRecord,
    environment: &Environment,
    say: impl Fn(&str),
) -> Result<Option<HeldFence>> {
    let is_unfenced = |id| cx.job(id).map(|job| job.is_some_and(|job| !job.spec.is_fenced));
    let caller = cx.caller.on_behalf_of.as_ref();
    let is_lifted = is_unfenced(&tree.id)? && caller.map_or(Ok(true), is_unfenced)?;
    let request =
        Request { purpose: Purpose::Script, tree, environment, may_write: true, is_lifted };
    match fence::prepare(cx, &request).map_err(|error| error.during(SETUP_SCRIPT))? {
        Fencing::Fenced(fence) => Ok(Some(fence)),
        Fencing::Lifted => Ok(None),
        Fencing::Unavailable(why) => {
            say(&format!("no fence keeps {SETUP_SCRIPT} out of your checkout: {why}"));
            Ok(None)
        }
    }
}

/// Whether the tree's own script is an executable file with exactly `content`.
fn has_script(tree: &Path, content: &[u8]) -> bool {
    let read = || {
        let (parent, name) = withy_os::split_path(SETUP_SCRIPT.as_bytes());
        let dir = Dir::open(tree)?.descend(parent)?;
        let mut found = Vec::new();
        dir.open_file(name)?.take(content.len() as u64 + 1).read_to_end(&mut found)?;
        std::io::Result::Ok(
            found == content
                && dir
                    .stat(name)?
                    .is_some_and(|stat| stat.mode & 0o100 != 0 || withy_os::IS_WINDOWS),
        )
    };
    read().unwrap_or(false)
}
