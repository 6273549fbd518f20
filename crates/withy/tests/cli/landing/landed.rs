//! Whether a tree's work has landed, as which commit, and `withy rm --landed`.

use serde_json::json;

use crate::world::World;

/// Asserts that `name` has landed as `commit`, or has not. The second answer is from the cache.
#[track_caller]
fn assert_landed(world: &World, name: &str, commit: Option<&str>) {
    let commit = commit.map(|commit| world.sh(&format!("git rev-parse {commit}")));
    for entry in [world.entry(name), world.entry(name)] {
        assert_eq!(json!([entry["landed"], entry["landed_as"]]), json!([commit.is_some(), commit]));
    }
}

#[test]
fn slow_it_follows_applies_undos_reverts_and_further_work() {
    let world = World::new();
    world.job("work", "", "echo work > README.md").ok();
    world.sh("git switch -qc feature; withy apply work --commit");
    assert_landed(&world, "work", None);
    world.sh("withy apply work --undo; git switch -q main; withy apply work");
    assert_landed(&world, "work", None);
    world.sh("withy apply work --undo; withy apply work --commit");
    assert_landed(&world, "work", Some("main"));
    world.withy("ls").ok().says(&format!("landed as {}", &world.sh("git rev-parse main")[..7]));
    world.sh("withy apply work --undo");
    assert_landed(&world, "work", None);

    world.sh(
        "withy apply work --commit; git tag first; echo later > README.md; git commit -qam later",
    );
    assert_landed(&world, "work", Some("first"));
    world.sh_in_tree("work", "echo more > more");
    assert_landed(&world, "work", None);
    world.sh_in_tree("work", "rm more");
    assert_landed(&world, "work", Some("first"));
    world.sh("git revert --no-edit HEAD first; echo rival > README.md; git commit -qam rival");
    assert_landed(&world, "work", None);
}

#[test]
fn slow_it_is_found_after_any_merge_and_outlasts_a_sync() {
    let world = World::lived_in();
    for name in ["merged", "squashed", "formatted", "pushed"] {
        world
            .job(
                name,
                "",
                &format!("echo 1 > {name}; git add .; git commit -qnm 1; echo 2 > {name}"),
            )
            .ok();
    }
    world.sh("git commit -q --allow-empty -m other");
    assert_landed(&world, "merged", None);
    world.sh("git merge -q --no-edit withy/merged; git tag merge
              git merge -q --squash withy/squashed; git commit -qm squash; git tag squash");
    world.hook("pre-commit", "echo two > formatted; git add formatted");
    world.sh("withy apply formatted --commit; git tag hook; rm .git/hooks/pre-commit
              git switch -q --detach; git merge -q --squash withy/pushed; git commit -qm forge
              git push -q origin HEAD:main; git switch -q side; withy sync squashed");
    assert_landed(&world, "merged", Some("merge"));
    assert_landed(&world, "squashed", Some("squash"));
    assert_landed(&world, "formatted", Some("hook"));
    assert_landed(&world, "pushed", Some("origin/main"));
}

#[test]
fn slow_a_list_starts_no_git_for_what_it_knows() {
    let world = World::new();
    world.job("landed", "", "echo 1 > one").ok();
    world.tree("open", "echo longer than before > README.md");
    world.sh("withy apply landed --commit; withy ls");
    let log = world.run(world.withy_command("ls").env("WITHY_LOG", "debug")).ok();
    log.says("landed as").never_says("merge-tree").never_says("rev-list");
}

#[test]
fn slow_rm_takes_what_has_landed_here_with_its_branches() {
    let world = World::new();
    world.sh("git clone -q . ../other; cd ../other; cd $(withy new far); touch far; withy apply far --commit");
    for name in ["done", "held", "grown", "parent"] {
        world.job(name, "", &format!("touch {name}")).ok();
        world.withy(&format!("apply {name} --commit")).ok();
    }
    world.tree("empty", "");
    world.sh_in_tree("grown", "touch more");
    world.sh_in_tree("parent", "cd $(withy new child); touch child");
    world.withy("hold held").ok();
    world.changes_nothing("rm --landed --dry-run", 0).says("withy/done would be deleted");
    // Closing would need an origin. The keeper stays for as long as it is on.
    world.configure("[close]\nenabled = true");
    let removed = world.withy("rm --landed --json");
    world.configure("");
    let removed = removed.ok();
    assert_eq!(
        (removed.column("/name"), removed.column("/landed")),
        ("done".into(), "true".into())
    );
    assert_eq!(world.sh("git branch --list withy/done"), "");
    world.withy("rm --landed").ok().says("nothing to remove");

    world.sh("withy restore done; git rev-parse withy/done");
    let removed = world.dashboard().post("/landed/remove", json!({}));
    assert_eq!((&removed[0]["name"], &removed[1]), (&json!("done"), &json!(null)));
}
