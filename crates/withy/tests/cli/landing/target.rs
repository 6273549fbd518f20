//! A tree's target, and the defaults that a repository names.

use crate::world::World;

const COMMIT: &str = r#"commit() { echo "$2" > "$1"; git add "$1"; git commit -qm "$1"; }"#;

fn sh(world: &World, script: &str) -> String {
    world.sh(&format!("{COMMIT}\n{script}"))
}

fn targets(world: &World) -> String {
    world.withy("ls --json").ok().column("/target")
}

fn changed(world: &World, name: &str) -> String {
    world.sh(&format!("withy diff {name} | git apply --numstat | cut -f3 | xargs"))
}

#[test]
fn slow_it_is_the_base_if_that_is_a_branch_and_else_the_sources() {
    let world = World::lived_in();
    world.sh("git update-ref refs/remotes/origin/release/1 main
              git switch -qc feature --track origin/release/1; git tag side main");
    let cases = [
        ("HEAD", "feature"),
        ("main", "main"),
        ("origin/main", "main"),
        ("origin", "main"),
        ("origin/release/1", "release/1"),
        ("heads/side", "side"),
        ("v1", "feature"),
        ("main~0", "feature"),
        ("withy/t1", "main"),
    ];
    for (number, (base, target)) in cases.into_iter().enumerate() {
        world.withy(&format!("new t{number} --base {base}")).ok();
        assert_eq!(world.entry(&format!("t{number}"))["target"], target, "{base}");
    }
}

#[test]
fn slow_every_way_to_make_a_tree_gives_it_one() {
    let world = World::new();
    world.sh("git switch -qc feature; git worktree add -q -b own ../own main");
    world.job("job", "--base main", "false");
    world.job("direct", "--direct", "true").ok();
    world.job("parent", "", "withy run --name child -- true").ok();
    world.sh("git switch -qc other; withy retry job || true; withy adopt ../own --base main
              withy snapshot parent; withy restore parent --as fork
              git switch -q --detach; withy new detached
              git clone -q --bare -b feature . ../bare.git; cd ../bare.git; withy new bare");
    assert_eq!(targets(&world), "main feature feature withy/parent main main feature null feature");
}

#[test]
fn slow_sync_and_compare_go_by_it_whatever_is_checked_out() {
    let world = World::new();
    world.tree("fix", "echo fix > README.md");
    sh(&world, "commit news main; git switch -qc feature; commit README.md unfinished");
    world.tree("part", "echo part > README.md");
    let compared = world.withy("compare fix part --json").ok();
    assert_eq!(compared.column("/onto"), "main feature");
    assert_eq!(compared.column("/source_conflicts"), "null null");
    assert_eq!(compared.column("/conflicts"), "[] []");
    world.withy("sync fix").ok().says("Synced fix to main (");
    assert_eq!(world.sh_in_tree("fix", "cat README.md news"), "fix\nmain");
    world.changes_nothing("apply fix", 3).says("is on feature").says("sync fix --onto feature");
    world.withy("sync fix --onto feature").exits(3).says("--by-hand --onto feature");
    assert_eq!(targets(&world), "main feature");

    // Work that was applied elsewhere, committed or not, is still to land.
    world.tree("extra", "echo extra > extra");
    world.withy("sync extra --onto main").ok();
    world.withy("apply extra").ok().says("extra is meant for main, but");
    sh(&world, "git add -A; git commit -qm extra; git switch -q main; commit news later");
    world.withy("sync extra").ok();
    assert_eq!(changed(&world, "extra"), "extra");
    world.withy("apply extra --commit").ok().never_says("meant for");
    assert_eq!(world.sh("git show --format= --name-only"), "extra");
    assert_eq!(targets(&world), "main feature main");
}

#[test]
fn slow_it_follows_a_rename_and_is_asked_for_once_deleted() {
    let world = World::new();
    sh(&world, "git switch -qc draft; commit draft 1");
    world.tree("work", "echo work > work");
    sh(&world, "git branch -m second; git branch -m feature; commit draft 2; git switch -q main");
    world.withy("sync work").ok().says("to feature (");
    assert_eq!(targets(&world), "feature");
    world.sh("git merge -q --squash feature; git commit -qm feature; git branch -qD feature");
    world.withy("sync work").exits(3).says("no longer exists").says("sync work --onto main");
    assert_eq!(world.withy("compare --json").ok().column("/onto"), "main");
    world.withy("sync work --onto nowhere").exits(2).says("names no commit");
    world.withy("sync work --onto withy/work").exits(2).says("itself");
    world.withy("sync work --onto main~0").ok();
    assert_eq!(targets(&world), "feature");
    world.withy("sync work --onto main").ok().says("up to date with main");
    assert_eq!((targets(&world), changed(&world, "work")), ("main".into(), "work".into()));
}

#[test]
fn slow_a_repository_names_its_default_base_and_check() {
    let world = World::new();
    sh(&world, "git switch -qc feature; commit unfinished 1");
    world.sh("withy config set --local defaults.base main
              withy config set --local defaults.check 'test -e made'");
    world.sh("withy new manual; withy new here --base HEAD; withy new carried --carry");
    assert_eq!(targets(&world), "main feature feature");
    world.withy("check manual").exits(3).says("withy trust");
    world.job("refused", "", "true").exits(3).says("withy trust").says("--no-check");
    world.job("off", "--no-check", "test ! -e unfinished").ok();
    world.job("reader", "--access read", "true").ok();

    world.withy("trust").ok();
    world.job("good", "--check-timeout 1m", "touch made").ok();
    world.job("bad", "", "true").exits(1);
    world.job("own", "--check true", "true").ok();
    world.withy("check manual").exits(1);
    world.withy("retry off").ok();
    let checks = world.withy("ls --json").ok().column("/check/state");
    assert_eq!(checks, "failed null null null null passed failed passed null");

    world.withy("config set --local defaults.check-preset test").exits(2).says("exclude");
    world.withy("config set defaults.base main").exits(2).says("--local");
    world.sh("withy config set --local defaults.base nowhere");
    world.withy("new lost").exits(2).says("config.toml, names no commit");
}
