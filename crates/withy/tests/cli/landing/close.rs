//! `withy close`: publishing a tree's history, then removing it.

use std::ops::Deref;

use crate::world::{World, until};

const COMMIT: &str = "echo new > README.md; git commit -qam new";

/// A world with an origin, in which closing is on until the test ends: the keeper stays while it is.
struct Closing(World);

impl Closing {
    fn new() -> Self {
        let world = World::with_gates();
        world.sh("git init -q --bare ../origin; git remote add origin ../origin; git push -q origin main");
        world.configure("[close]\nenabled = true\n");
        Self(world)
    }

    /// The subjects of the tips below `wip/` on origin, sorted.
    fn published(&self) -> String {
        self.sh("git -C ../origin for-each-ref --format='%(subject)' refs/heads/wip | sort | xargs")
    }
}

impl Deref for Closing {
    type Target = World;

    fn deref(&self) -> &World {
        &self.0
    }
}

impl Drop for Closing {
    fn drop(&mut self) {
        self.configure("");
    }
}

#[test]
fn it_must_be_enabled_and_needs_an_origin() {
    let world = World::new();
    world.tree("work", COMMIT);
    world.withy("close work --yes").exits(2).says("closing is turned off");
    world.configure("[close]\nenabled = true\n");
    world.withy("close work --yes").exits(3).says("no remote `origin`");
}

#[test]
fn slow_carried_changes_are_never_published() {
    let world = Closing::new();
    world.write("app/draft", "private\n");
    world.job("work", "--carry", "echo new > new").ok();
    world.withy("close work --yes").exits(3).says("uncommitted changes that it carried");
    world.withy("discard work").ok().says("Removed work");
    assert_eq!(world.published(), "");
}

#[test]
fn it_reports_then_publishes_the_tip_and_what_was_abandoned() {
    let world = Closing::new();
    let path = world.tree(
        "work",
        "save() { git commit -q --allow-empty -m $1; }
         save below; save reset; git reset -q --hard HEAD~2
         git switch -q --detach; save detached; git switch -q withy/work; save tip",
    );
    let before = world.describe_tree(&path);
    world.changes_nothing("close work", 0).says("would push").says("add `--yes`");
    assert_eq!((world.describe_tree(&path), world.published()), (before.clone(), String::new()));

    world.changes_nothing("close work --yes", 0).says("wip/work-history-");
    assert_eq!(world.published(), "detached reset tip");
    assert_eq!(
        world.sh("git -C ../origin rev-parse wip/work"),
        world.sh("git rev-parse withy/work")
    );
    assert!(!path.exists());
    world.withy("show work --recorded").ok().says("unchecked").says("published: origin has");
    world.withy("restore work").ok();
    assert_eq!(world.describe_tree(&path), before);
}

#[test]
fn slow_commits_on_a_branch_that_the_agent_made_are_published() {
    let world = Closing::new();
    world.tree("work", &format!("git switch -qc feature; {COMMIT}"));
    world.withy("close work --yes").ok();
    assert_eq!(world.published(), "base new");
}

#[test]
fn slow_anything_but_commits_and_caches_keeps_the_tree() {
    let world = Closing::new();
    let cases = [
        ("echo x > README.md", "README.md"),
        ("echo x > staged; git add staged", "staged"),
        ("echo x > untracked", "untracked"),
        ("echo x > .env", ".env is ignored"),
        ("git update-index --assume-unchanged README.md; echo x > README.md", "README.md"),
        ("git update-index --skip-worktree README.md; echo x > README.md", "README.md"),
        ("ln -s ../away out; git add out; git commit -qm link", "leaves the tree"),
        ("ln -s README.md inside.log", "inside.log"),
        ("git init -q nested.log", "repository of its own"),
        ("mkdir shut.log; touch shut.log/file; chmod 0 shut.log", "shut.log"),
        ("git submodule -q add \"$WORLD/app\" sub; git commit -qm sub", "sub/.git"),
    ];
    for (number, (script, reason)) in cases.into_iter().enumerate() {
        let path = world.tree(&format!("t{number}"), script);
        world.withy(&format!("close t{number} --yes")).exits(3).says(reason);
        assert!(path.exists());
    }
    assert_eq!(world.published(), "");
}

#[test]
fn caches_and_links_that_stay_inside_go_with_it() {
    let world = Closing::new();
    world.tree(
        "work",
        "mkdir ProjectSettings Library; touch ProjectSettings/ProjectVersion.txt Library/a
         ln -s a Library/b; ln -s README.md readme; echo Library >> .gitignore
         git add .; git commit -qm unity",
    );
    world.withy("close work --yes").ok().says("Library");
    assert_eq!(world.states("work"), "closed unknown");
}

#[test]
fn a_cache_directory_that_came_with_the_checkout_is_not_dropped() {
    let world = Closing::new();
    world.sh("mkdir node_modules; touch package.json node_modules/vendored; git add .
              echo node_modules >> .gitignore; git commit -qam vendor");
    world.tree("work", "echo x > node_modules/new");
    world.withy("close work --yes").exits(3).says("node_modules");
}

#[test]
fn a_held_busy_or_missing_tree_is_kept() {
    let world = Closing::new();
    let path = world.tree("work", COMMIT);
    world.withy("hold work").ok();
    world.withy("close work --yes").exits(3).says("it is held");
    world.withy("release work").ok();
    let leases = world.take_locks(".lease");
    world.withy("close work --yes").exits(3).says("in use by another command");
    drop(leases);
    std::fs::rename(path, world.path("away")).unwrap();
    world.withy("close work --yes").exits(3).says("is missing");
    assert_eq!(world.published(), "");
}

#[test]
fn a_push_that_is_rejected_lost_or_not_a_fast_forward_keeps_the_tree() {
    let world = Closing::new();
    let path = world.tree("work", COMMIT);
    let before = world.describe_tree(&path);
    world.program("origin/hooks/pre-receive", "#!/bin/sh\necho no entry >&2; exit 1\n");
    world.withy("close work --yes").exits(1).says("no entry");
    world.sh("rm ../origin/hooks/pre-receive");
    world
        .program("origin/hooks/post-receive", "#!/bin/sh\ngit update-ref -d refs/heads/wip/work\n");
    world.withy("close work --yes").exits(1).says("origin does not have");
    world.sh("rm ../origin/hooks/post-receive; git commit -q --allow-empty -m theirs
              git push -q origin main:refs/heads/wip/work");
    world.withy("close work --yes").exits(1).says("was not closed");
    assert_eq!((world.describe_tree(&path), world.published()), (before, "theirs".into()));
}

#[test]
fn a_change_or_a_hold_after_the_push_keeps_the_tree() {
    let world = Closing::new();
    let path = world.tree("work", COMMIT);
    for (script, reason) in [
        ("git commit -q --allow-empty -m late", "history changed"),
        ("withy hold work", "it is held"),
        ("echo late > .env", ".env"),
    ] {
        let meanwhile = || drop(world.sh_in(&path, script));
        world
            .interleave("close work --yes", "close.published", meanwhile)
            .finish()
            .exits(1)
            .says(reason);
        world.withy("release work").ok();
        assert_eq!(world.states("work"), "ready changed");
    }
}

#[test]
fn discard_closes_a_job_instead() {
    let world = Closing::new();
    world.job("work", "", COMMIT).ok();
    world.changes_nothing("discard work", 0).says("closing work instead");
    assert_eq!(world.published(), "new");
    world.withy("logs work").ok();
}

#[test]
fn slow_a_running_job_is_kept_and_closed_once_it_is_cancelled() {
    let world = Closing::new();
    world.job("work", "-d", &format!("{COMMIT}; hold gate")).ok();
    world.held_at("gate");
    world.withy("close work --yes").exits(3);
    let visitor = world
        .start_command(world.command("hold").arg("visit").current_dir(world.tree_path("work")));
    world.held_at("visit");
    world.withy("stop work").ok().says("will be closed");
    let recorded = || world.withy("show work --recorded").stdout;
    until("the visitor is noticed", || recorded().contains("other processes are working"));
    world.open_gate("visit");
    visitor.finish().ok();
    until("it is closed", || recorded().contains("closed: by close"));
    assert_eq!(world.published(), "new");
}

#[test]
fn slow_the_keeper_sweeps_idle_jobs_but_no_manual_tree() {
    let world = Closing::new();
    world.job("work", "", COMMIT).ok();
    world.tree("manual", "");
    world.withy("close --idle").ok().says("no job is idle");
    world.configure("");
    world.await_quiet();
    world.configure("[close]\nenabled = true\nidle = '0s'\n");
    world.make_due("close");
    world.withy("close --idle").ok().says("work can be closed").never_says("manual");
    world.withy("ls").ok();
    world.await_quiet();
    assert!(world.read("home/keeper.log").contains("closed work"));
    assert_eq!(world.states("manual"), "ready unchanged");
}
