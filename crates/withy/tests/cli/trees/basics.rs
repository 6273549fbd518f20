//! Making trees, and finding them again: `new`, `path`, `exec`, `ls` and `show`.

use insta::assert_snapshot;
use rustix::process::Signal;
use serde_json::json;

use crate::world::{McpClient, World, until};

#[test]
fn a_tree_is_outside_the_source_locked_and_on_a_branch_without_upstream() {
    let world = World::new();
    world.sh("git clone -q --bare . ../origin && git remote add origin ../origin && git fetch -q");
    world.sh("git config branch.autoSetupMerge always");
    let made = world.withy("new one --base origin/main").ok();
    assert_snapshot!(made.normalized(), @r"
    exit 0
    --- stdout
    $WORLD/home/trees/app-HASH/one
    --- stderr
    withy: made one on the branch withy/one, from COMMIT
    ");
    assert_eq!(world.withy("path one").ok().stdout, made.stdout);
    assert_eq!(world.sh_in_tree("one", "git status --short --branch"), "## withy/one");
    assert!(world.sh("git worktree list --porcelain").contains("locked managed by Withy as one"));
    assert_eq!(world.source_status(), "");

    let entry = world.entry("one");
    assert_eq!(entry["repo"], json!(world.path("app")));
    assert_eq!(entry["base"], world.sh("git rev-parse HEAD"));
    assert_eq!((&entry["branch"], &entry["job"]), (&json!("withy/one"), &json!(null)));
    assert_eq!(world.withy("ls --json").ok().json(), json!([entry]));
    world.withy("ls").ok().says("one").says("unchanged  main    ready");
    world.withy("show one").ok().says(&world.sh("git rev-parse HEAD"));
}

#[test]
fn no_branch_gives_a_detached_head() {
    let world = World::new();
    assert_eq!(world.withy("new one --no-branch --json").ok().json()["branch"], json!(null));
    assert_eq!(world.sh_in_tree("one", "git branch --show-current"), "");
    assert_eq!(world.sh("git branch --list 'withy*'"), "");
}

#[test]
fn the_base_stays_pinned_when_its_branch_is_gone() {
    let world = World::new();
    world.sh("git switch -qc side && echo side > README.md && git commit -qam side");
    let side = world.sh("git tag -am tag v1 && git rev-parse HEAD && git switch -q main");
    world.withy("new one --base v1").ok().says(&side[..10]);
    world.sh_in_tree("one", "git reset -q --hard main");
    world.sh("git branch -D side; git tag -d v1; git reflog expire --expire=now --all");
    world.sh("git gc -q --prune=now");
    assert_eq!(world.entry("one")["base"], side);
    world.withy("diff one").ok().says("-side\n+old\n");
}

#[test]
fn a_missing_name_is_made_unique_and_a_taken_one_is_refused() {
    let world = World::new();
    world.sh("git branch withy/true-2 && git branch withy/mine/below");
    let name = || world.withy("run --json -- true").ok().json()[0]["name"].clone();
    assert_eq!([name(), name()], ["true", "true-3"]);
    assert_ne!(world.withy("new").ok().stdout, world.withy("new").ok().stdout);

    let directory = world.tree_path("true").with_file_name("folder");
    world.write(directory.join("mine"), "mine");
    world.changes_nothing("new true", 3).says("this repository has a tree true");
    world.changes_nothing("new true-2", 3).says("the branch withy/true-2 exists");
    world.changes_nothing("new mine", 3).says("the branch withy/mine/below exists");
    world.changes_nothing("run --name folder -- true", 3).says("folder exists");
    assert_eq!(world.read(directory.join("mine")), "mine");
}

#[test]
fn a_branch_called_withy_is_no_obstacle() {
    let world = World::new();
    world.sh("git branch withy");
    assert_eq!(world.withy("new one --json").ok().json()["branch"], "withy-one");
}

#[test]
fn sixteen_creations_at_once_leave_the_config_byte_identical() {
    let world = World::new();
    world.sh("git clone -q --bare . ../origin && git remote add origin ../origin && git fetch -q");
    let config = world.read("app/.git/config");
    let commands = ["new --base origin/main", "run --base origin/main -- true"];
    let started: Vec<_> = commands.iter().cycle().take(16).map(|args| world.start(args)).collect();
    started.into_iter().for_each(|command| drop(command.finish().ok()));

    let entries = world.withy("ls --json").ok().json();
    let states: Vec<_> = entries.as_array().unwrap().iter().map(|entry| &entry["tree"]).collect();
    assert_eq!(states, ["ready"; 16]);
    assert_eq!(world.sh("git branch --list 'withy/*' | wc -l"), "16");
    assert_eq!(world.read("app/.git/config"), config);
}

#[test]
fn no_hook_monitor_or_diff_program_runs() {
    let world = World::new();
    let hooks = "post-checkout reference-transaction post-index-change pre-commit commit-msg \
                 prepare-commit-msg post-commit post-merge pre-auto-gc spy";
    hooks.split(' ').for_each(|hook| world.hook(hook, r#"echo "$0" >> "$WORLD/ran""#));
    world.write("app/.git/info/attributes", "* diff=spy\n");
    world.sh("for key in core.fsmonitor diff.external diff.spy.textconv; do
                  git config $key $PWD/.git/hooks/spy
              done");
    world.job("one", "", "echo new > README.md").ok();
    for args in ["new two", "ls", "diff one", "checkpoint one", "apply one", "apply one --undo"] {
        world.withy(args).ok();
        assert!(!world.path("ran").exists(), "{args}: {}", world.read("ran"));
    }
}

fn require_filter(world: &World, smudge: &str) {
    world.write("app/.git/info/attributes", "lib.txt filter=odd\n");
    world.sh(&format!("git config filter.odd.smudge '{smudge}'"));
    world.sh("git config filter.odd.clean cat && git config filter.odd.required true");
}

#[test]
fn a_failed_checkout_stays_as_incomplete_and_a_retry_takes_another_name() {
    let world = World::new();
    require_filter(&world, "false");
    let failed = world.withy("new true").exits(1).says("true is incomplete");
    let path = world.tree_path("true");
    failed.says(path.to_str().unwrap()).says("branch     withy/true").says(".git/worktrees/true");
    assert_eq!(world.states("true"), "incomplete unknown");
    for args in ["diff true", "apply true", "exec true -- true", "checkpoint true", "new true"] {
        world.changes_nothing(args, 3);
    }

    world.withy("run -- true").exits(1).says("true-2 is incomplete");
    assert_eq!(world.states("true-2"), "failed incomplete unknown");
    require_filter(&world, "cat");
    world.withy("run -- true").ok().says("true-3 succeeded");
    assert!(path.join(".git").exists());
}

#[test]
fn ctrl_c_ends_a_hanging_checkout_and_names_what_is_left() {
    let world = World::with_gates();
    require_filter(&world, "hold filter");
    let new = world.start("new one");
    let filter = world.held_at("filter");
    assert_eq!(world.states("one"), "pending unknown");
    new.process().signal(Signal::INT);
    new.finish().exits(1).says("was cancelled").says("branch     withy/one");
    until("the filter has died", || !filter.is_alive());
    assert_eq!(world.states("one"), "incomplete unknown");
}

#[test]
fn a_directory_that_is_not_provably_the_tree_is_left_alone() {
    let world = World::new();
    let path = world.tree("copied", "echo new > README.md");
    world.sh_in(path.parent().unwrap(), "mv copied away && cp -a away copied");
    world.tree("robbed", "echo new > README.md; rm $(git rev-parse --git-dir)/withy-owner");
    for name in ["copied", "robbed"] {
        assert_eq!(world.states(name), "missing unknown");
        world.changes_nothing(&format!("checkpoint {name}"), 3).says("is missing");
        world.changes_nothing(&format!("apply {name}"), 3).says("is missing");
    }
}

#[test]
fn exec_runs_in_the_tree_and_exits_as_its_command_does() {
    let world = World::new();
    let path = world.tree("one", "");
    let run = world.withy("exec one -- sh -c 'echo $WITHY_NAME; pwd; exit 7'").exits(7);
    assert_eq!(run.stdout, format!("one\n{}\n", path.display()));
    world.withy("exec one -- sh -c 'kill $$'").exits(143);
    world.withy("exec one -- no-such-program").exits(1).says("no-such-program");
    assert_eq!(world.sh("echo piped | withy exec one -- cat"), "piped");
}

#[test]
fn a_name_means_the_tree_here_then_the_only_one_anywhere() {
    let world = World::new();
    world.sh("git clone -q . ../other");
    let here = world.tree("same", "");
    let there = world.sh_in("other", "withy new same");
    world.sh_in("other", "withy new unique");
    assert_eq!(world.tree_path("same"), here);
    assert_eq!(world.sh_in("other", "withy path same"), there);
    assert_eq!(world.sh_in(here.join("src"), "withy path"), here.to_str().unwrap());
    world.withy("path unique").ok();

    let id = world.entry("same")["id"].as_str().unwrap().to_owned();
    let outside = |args: &str| world.run(world.withy_command(args).current_dir(world.path("user")));
    outside("path same").exits(2).says(&id).says("/other");
    outside(&format!("path {id}")).ok().says(here.to_str().unwrap());
    outside("path").exits(2).says("no tree was named");
}

#[test]
fn a_hint_has_a_name_only_if_that_means_one_tree_everywhere() {
    let world = World::new();
    world.sh("git clone -q . ../other");
    world.sh_in("other", "withy new x; withy rm x");
    let there = world.entry("x")["id"].as_str().unwrap().to_owned();
    world.withy("path x").exits(3).says("`withy restore x`");

    world.tree("x", "");
    let hint = format!("`withy restore {there}`");
    for command in ["apply", "path", "checkpoint", "sync", "hold", "snapshot"] {
        world.withy(&format!("{command} {there}")).exits(3).says(&hint);
    }
    let error = McpClient::new(&world).call("apply", json!({ "job": there }));
    assert!(error["error"]["hint"].as_str().unwrap().contains(&hint), "{error}");
    let answer =
        world.dashboard().call(&format!("POST /api/v1/trees/{there}/apply"), "{}").json(409);
    let route = format!("`POST /api/v1/trees/{there}/restore`");
    assert!(answer["error"]["hint"].as_str().unwrap().contains(&route), "{answer}");

    // Here the name does mean this tree, but the hint may be followed in the other repository.
    let here = world.entry("x")["id"].as_str().unwrap().to_owned();
    world.withy("forget x").exits(3).says(&format!("`withy rm {here}`"));

    world.tree(&there, "");
    let listed = world.withy("ls --json").json();
    let named_so = listed.as_array().unwrap().iter().find(|tree| tree["name"] == there).unwrap();
    let id = named_so["id"].as_str().unwrap();
    world.withy(&format!("forget {id}")).exits(3).says(&format!("`withy rm {id}`"));
}

#[test]
fn a_bare_repository_has_trees_but_takes_no_apply() {
    let world = World::new();
    world.sh("git clone -q --bare . ../bare.git");
    world.job("one", "--repo ../bare.git", "echo new > README.md").ok();
    assert_eq!(world.sh_in("bare.git", "git show withy/one:README.md"), "new");
    world.withy("apply one").exits(3).says("bare repository");
}
