//! Each mistake gets a clear message and the right exit code, and makes nothing.

use insta::assert_snapshot;
use serde_json::json;

use rustix::process::Signal;

use crate::world::{Run, World};

const MAKERS: [&str; 2] = ["new", "run -- true"];

#[track_caller]
fn assert_nothing_made(world: &World) {
    assert_eq!(world.withy("ls --json").ok().json(), json!([]));
}

fn with_only_bin_on_path(world: &World, args: &str) -> Run {
    world.run(world.withy_command(args).env("PATH", world.path("bin")))
}

#[test]
fn outside_a_repository() {
    let world = World::empty();
    assert_snapshot!(world.withy("run -- true"), @r"
    exit 2
    --- stdout
    --- stderr
    error: $WORLD/app is not in a git repository
    hint: change into a repository, or make one with `git init`
    ");
    assert_eq!(world.withy("new --json").exits(2).json()["error"]["code"], "not-a-repository");
    world.withy("run --repo nowhere -- true").exits(2).says("nowhere is not a directory");
    world.write("app/file", "");
    world.withy("run --repo file -- true").exits(2).says("file is not a directory");
    let script = "mkdir gone; cd gone; rmdir ../gone; withy new 2>&1 || echo $?";
    assert!(world.sh(script).ends_with("no longer exists\nhint: change into a repository\n2"));
    assert_nothing_made(&world);
}

#[test]
fn before_the_first_commit() {
    let world = World::empty();
    world.sh("git init -q");
    for args in MAKERS {
        world.withy(args).exits(2).says("has no commits yet").says("make a first commit");
    }
    assert_nothing_made(&world);
}

#[test]
fn a_bad_name() {
    let world = World::new();
    let long = "x".repeat(101);
    for name in ["", "a b", "../up", "a/b", ".hidden", "-x", "a..b", "a.lock", "a.", "@{1}", &long]
    {
        world.withy(&format!("new -- '{name}'")).exits(2).says("invalid value");
        world.withy(&format!("run '--name={name}' -- true")).exits(2).says("invalid value");
    }
    assert_nothing_made(&world);
    world.withy("new größe_1.x").ok();
}

#[test]
fn an_unknown_base_is_never_replaced() {
    let world = World::new();
    let absent = "1".repeat(40);
    for base in ["nope", "", "HEAD~9", "HEAD^{tree}", "--all", "HEAD..HEAD", "@{u}", &absent] {
        world.changes_nothing(&format!("run '--base={base}' -- true"), 2).says("names no commit");
    }
    assert_nothing_made(&world);
}

#[test]
fn no_git_or_too_old_a_git() {
    let world = World::new();
    for args in MAKERS {
        with_only_bin_on_path(&world, args).exits(1).says("git was not found").says("install git");
    }
    world.program("bin/git", "#!/bin/sh\necho git version 2.30.1\n");
    for args in MAKERS {
        let run = with_only_bin_on_path(&world, args).exits(1);
        run.says("git version 2.30.1 is too old: Withy needs git 2.39 or newer");
    }
    assert_nothing_made(&world);
}

#[test]
fn too_old_a_git_changes_no_tree_that_is_there() {
    let mut world = World::new();
    world.tree("work", "echo new > README.md");
    let git = world.sh("command -v git");
    let old = format!(
        "#!/bin/sh\ncase $* in *version) echo git version 2.30.1;; *) exec {git} \"$@\"; esac"
    );
    world.program("bin/git", &old);
    world.prepend_path(&world.path("bin"));
    for command in ["apply work", "sync work", "rm work"] {
        world.changes_nothing(command, 1).says("is too old");
    }
}

#[test]
fn a_missing_agent() {
    let world = World::new();
    for agent in ["codex", "claude"] {
        let run = with_only_bin_on_path(&world, &format!("run --agent {agent} task")).exits(1);
        run.says(&format!("{agent} was not found on PATH")).says("npm install");
    }
    with_only_bin_on_path(&world, "run task").exits(1).says("no coding agent was found");
    assert_nothing_made(&world);
}

#[test]
fn arguments_that_make_no_sense() {
    let world = World::new();
    for args in [
        "run",
        "run task -- true",
        "run --agent codex ' '",
        "run --agent codex --task-file nowhere",
        "run --agent codex --task-file src",
        "run --agent nobody task",
        "run --agent codex -- true",
        "run --access read --no-fence -- true",
        "run --allow everything -- true",
        "run --timeout soon -- true",
        "apply x --commit --merge",
        "apply x --undo --commit",
        "apply x -m text",
    ] {
        world.withy(args).exits(2).says("error: ");
        assert!(world.withy(&format!("--json {args}")).json()["error"]["message"].is_string());
    }
    assert_nothing_made(&world);
}

#[test]
fn an_unknown_tree_or_one_without_a_job() {
    let world = World::new();
    world.tree("manual", "");
    for command in ["show", "path", "logs", "wait", "stop", "diff", "apply", "checkpoint"] {
        world.withy(&format!("{command} nope")).exits(2).says("no tree or job called `nope`");
    }
    for command in ["logs", "wait", "stop"] {
        world.withy(&format!("{command} manual")).exits(2).says("has no job");
    }
}

#[test]
fn slow_a_fifo_a_device_or_a_directory_in_place_of_a_file() {
    let world = World::new();
    let refused = |file: &str, make: &str, args: &str, what: &str| {
        world.sh(&format!("mkdir -p $(dirname {file}); [ ! -e {file} ] || mv {file} ../aside"));
        world.sh(&format!("{make} {file}"));
        let name = file.rsplit('/').next().unwrap();
        assert_ne!(world.withy(args).says(name).says(what).code, Some(0), "{file}");
        world.sh(&format!("rm -r {file}; [ ! -e ../aside ] || mv ../aside {file}"));
    };
    for (file, args) in [
        (".worktreeinclude", "new"),
        (".worktreeinclude", "run -- true"),
        (".withy/setup.sh", "new"),
        ("../home/config.toml", "ls"),
        ("../user/.claude/settings.json", "hook install"),
    ] {
        refused(file, "mkfifo", args, "a fifo");
        refused(file, "ln -s /dev/zero", args, "a device");
        refused(file, "mkdir", args, "a directory");
    }
    refused("../task", "mkfifo", "run --task-file ../task", "a fifo");
    refused("../task", "ln -s /dev/zero", "template add one --file ../task", "a device");
    refused("../home/locks/config", "mkfifo", "config set jobs.limit 2", "a fifo");
    for file in [".git/config", ".git/refs/heads/main", "../user/.gitconfig"] {
        refused(file, "mkfifo", "new", "a fifo");
    }
    assert_nothing_made(&world);

    world.sh("ln -s /dev/null .worktreeinclude; withy new one; mv .git/index ../index");
    refused(".git/index", "mkfifo", "run --direct -- true", "a fifo");
}

#[test]
fn a_pipe_that_is_named_on_purpose_is_read_and_a_signal_ends_the_wait() {
    let world = World::new();
    world.sh(
        "withy template add one --file <(echo first); echo second | withy template add two --file /dev/stdin
         mkfifo ../pipe; echo third > ../pipe & withy template add three --file ../pipe",
    );
    world.withy("template ls").ok().says("first").says("second").says("third");
    for signal in [Signal::TERM, Signal::INT] {
        // A suite that runs in the background ignores SIGINT, and its children inherit that.
        let args = ["--default-signal", "withy", "run", "--task-file", "../pipe"];
        let run = world.start_command(world.command("env").args(args));
        let writer = std::fs::File::create(world.path("pipe")).unwrap();
        run.process().signal(signal);
        assert_eq!(run.finish().code, None);
        drop(writer);
    }
    assert_nothing_made(&world);
}
