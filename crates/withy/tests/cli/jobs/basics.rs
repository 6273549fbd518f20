//! Starting a job, what it inherits, and its result.

use insta::assert_snapshot;
use serde_json::json;

use crate::world::World;

#[test]
fn a_failed_job_gives_its_cause_once_and_keeps_its_work() {
    let world = World::new();
    let run = world.job("one", "", "echo half > new; echo so far; exit 7");
    assert_snapshot!(run.normalized(), @r"
    exit 1
    --- stdout
    so far

    one failed, with changes (Ns)
    cause: the command exited with code 7
      new | +1 -0
      1 file changed, +1 -0

      withy diff one   # review the changes
      withy apply one  # bring them into your checkout
    --- stderr
    withy: one starts on the branch withy/one, from COMMIT
    withy: working in $WORLD/home/trees/app-HASH/one
    │ so far
    withy: saved the changes as COMMIT
    withy: failed
    ");
    let job = &world.withy("wait one --json").exits(1).json()[0]["job"];
    assert_eq!((&job["exit_code"], &job["agent"]), (&json!(7), &json!("command")));
    assert_eq!(job["answer"], "so far");
    world
        .withy("logs one")
        .ok()
        .says("withy: failed\nwithy: cause: the command exited with code 7\n");
}

#[test]
fn a_command_that_cannot_start_or_is_killed_fails() {
    let world = World::new();
    world.withy("run -- 'echo a | cat'").exits(1).says("was not found").says("without a shell");
    world.withy("run -- ./README.md").exits(1).says("is not executable");
    assert_eq!(
        world.job("one", "--json", "kill -9 $$").exits(1).json()[0]["job"]["exit_code"],
        137
    );
}

#[test]
fn a_background_job_can_be_waited_for_and_is_not_applied_meanwhile() {
    let world = World::with_gates();
    assert_eq!(world.job("one", "-d", "touch new; hold one; echo done").ok().stdout, "one\n");
    world.held_at("one");
    world.withy("wait one --timeout 1ms").exits(1).says("one running").says("withy stop one");
    world.changes_nothing("apply one", 3).says("still running");
    world.changes_nothing("checkpoint one", 3).says("still running");
    world.withy("diff one --stat").ok().says("new");

    world.job("two", "", "false").exits(1);
    let waiting = world.start("wait one");
    world.open_gate("one");
    waiting.finish().ok().says("done\n\none succeeded");
    assert_eq!(world.withy("wait one two --json").exits(1).json().as_array().unwrap().len(), 2);
}

#[test]
fn uncommitted_changes_stay_out_and_run_says_so() {
    let world = World::new();
    world.sh("echo mine > README.md; touch untracked; git config status.showUntrackedFiles no");
    let run = world.job("one", "", "test ! -e untracked; cat README.md").ok();
    assert!(run.says("your uncommitted changes (2 files) stay out").stdout.starts_with("old\n"));
}

#[test]
fn a_job_starts_in_the_matching_subdirectory() {
    let world = World::new();
    world.sh("mkdir -p 'not committed/yet'");
    for (name, directory) in [("one", "src"), ("two", "not committed/yet")] {
        world.sh(&format!("cd '{directory}'; withy run --name {name} -- printenv PWD"));
        assert_eq!(
            world.entry(name)["job"]["answer"],
            json!(world.tree_path(name).join(directory))
        );
    }
    world.job("three", "--repo src", "touch here").ok();
    world.sh("cd src; withy apply three");
    assert_eq!(world.source_status(), "?? src/here");
}

#[test]
fn the_commands_to_type_next_mean_this_very_tree() {
    let world = World::new();
    world.sh("git clone -q . ../other");
    world.job("same", "", "touch ours").ok().says("withy apply same ");
    let run = world.job("same", "--repo ../other", "touch theirs").ok();
    let hint = run.stdout.lines().find(|line| line.contains("withy apply")).unwrap();
    let undo = world.sh(&format!("exec 2>&1; {hint}"));
    assert!(world.path("other/theirs").exists() && world.source_status().is_empty());
    world.sh(undo.split('`').nth(1).unwrap());
    assert!(!world.path("other/theirs").exists());

    world.tree("later", "");
    let printed = world.job("later", "-d --repo ../other", "true").ok().stdout;
    world.withy(&format!("wait {printed}")).ok();
}

#[test]
fn each_job_has_the_environment_and_umask_of_its_own_submitter() {
    let world = World::with_gates();
    world.sh("umask 077; FIRST=secret-1 withy run -d --name first -- hold first");
    world.held_at("first");
    world.sh("umask 002; SECOND=$'2\\n\\xff' withy run --name second -- bash -c \
              'printf \"%s %q %s\" \"${FIRST-unset}\" \"$SECOND\" $(umask)'");
    assert_eq!(world.entry("second")["job"]["answer"], r"unset $'2\n\377' 0002");
    assert_eq!(world.sh_in_tree("first", "stat -c %a README.md"), "600");
    assert_eq!(world.sh_in_tree("second", "stat -c %a README.md"), "664");
    assert_eq!(world.sh("grep -rlsa -D skip secret-1 ../home || true"), "");
}

#[test]
fn inherited_git_variables_aim_nothing_at_another_repository() {
    let mut world = World::new();
    world.sh("git clone -q . ../other");
    let look = "find ../other -type f -exec cksum {} + | sort";
    let (before, plain) = (world.sh(look), world.environment.clone());
    for (name, path) in [
        ("GIT_DIR", ".git"),
        ("GIT_COMMON_DIR", ".git"),
        ("GIT_WORK_TREE", ""),
        ("GIT_INDEX_FILE", ".git/index"),
        ("GIT_OBJECT_DIRECTORY", ".git/objects"),
    ] {
        world.environment.push((name.into(), world.path("other").join(path).display().to_string()));
    }
    world.environment.push(("GIT_SSH_COMMAND".into(), "kept".into()));
    world.job("one", "", "test $GIT_SSH_COMMAND = kept; touch a; git add a; git commit -m a").ok();
    world.withy("exec one -- git commit --allow-empty -m b").ok();
    world.withy("apply one --commit").ok();

    world.environment = plain;
    assert_eq!(world.sh("git log --format=%s withy/one"), "b\na\nbase");
    assert_eq!(world.sh("git ls-files a"), "a");
    assert_eq!(world.sh(look), before);
}

#[test]
fn dotnet_gets_defaults_and_a_users_value_wins_even_if_empty() {
    let world = World::new();
    let print = "printenv DOTNET_ADD_GLOBAL_TOOLS_TO_PATH DOTNET_SKIP_FIRST_TIME_EXPERIENCE";
    world.withy(&format!("run --name plain -- {print}")).ok();
    assert_eq!(world.withy("logs plain --raw").stdout, "0\n1\n");
    assert_eq!(world.withy(&format!("exec plain -- {print}")).stdout, "0\n1\n");
    let own = "DOTNET_ADD_GLOBAL_TOOLS_TO_PATH= DOTNET_SKIP_FIRST_TIME_EXPERIENCE=no";
    world.sh(&format!("{own} withy run --name own -- {print}"));
    assert_eq!(world.withy("logs own --raw").stdout, "\nno\n");
}

#[test]
fn a_job_knows_its_places_has_no_input_and_starts_no_maintenance() {
    let world = World::new();
    let script = "cat; printenv WITHY_NAME WITHY_SOURCE_TREE_PATH WITHY_WORKTREE_PATH; \
                  git config gc.auto; git config maintenance.auto";
    world.job("one", "", script).ok();
    let (source, tree) = (world.path("app"), world.tree_path("one"));
    let expected = format!("one\n{}\n{}\n0\nfalse\n", source.display(), tree.display());
    assert_eq!(world.withy("logs one --raw").stdout, expected);
}

#[test]
fn a_job_can_start_another() {
    let world = World::new();
    world.job("outer", "", "withy run --name inner -- touch new && withy apply inner").ok();
    assert_eq!(world.sh("git ls-tree --name-only withy/outer new"), "new");
    assert_eq!(world.source_status(), "");
}
