//! `apply --undo` takes the last apply back, unless its files have changed since.

use crate::world::World;

fn with_work() -> World {
    let world = World::new();
    world.tree("one", "echo new > README.md; mkdir docs; echo new > docs/new; rm src/lib.txt");
    world
}

#[test]
fn slow_applies_are_undone_last_first_and_can_be_repeated() {
    let world = with_work();
    world.changes_nothing("apply one --undo", 1).says("no apply to undo");
    let mut states = Vec::new();
    for (options, text) in [("", "a"), ("--commit", "b"), ("--merge", "c"), ("", "d")] {
        states.push(world.source_state());
        world.sh_in_tree("one", &format!("echo {text} > docs/new"));
        world.withy(&format!("apply one {options}")).ok();
    }
    while let Some(state) = states.pop() {
        world.withy("apply one --undo").ok().says("Took one back out of");
        assert_eq!(world.source_state(), state);
    }
    assert_eq!(world.sh("git for-each-ref | grep landings || true"), "");
    assert_eq!(world.sh("ls ../home/data/*/landings"), "");
    world.withy("apply one").ok().says("3 files changed");
}

#[test]
fn later_work_on_other_files_stays() {
    let world = with_work();
    world.sh("withy apply one; touch docs/mine staged; git add staged
              echo more >> .gitignore; git commit -qm mine .gitignore");
    world.withy("apply one --undo").ok();
    assert_eq!(world.source_status(), "A  staged,?? docs/mine");
}

#[test]
fn slow_files_that_have_changed_since_are_named_and_nothing_is_undone() {
    for (change, path) in [
        ("echo mine >> README.md", "README.md"),
        ("rm README.md", "README.md"),
        ("chmod +x docs/new", "docs/new"),
        ("mkdir src; echo mine > src/lib.txt", "src/lib.txt"),
        ("touch src", "src"),
        ("git add docs", "docs/new"),
        ("git commit -qm mine README.md", "README.md"),
    ] {
        let world = with_work();
        world.sh(&format!("withy apply one; {change}"));
        let refusal = world.changes_nothing("apply one --undo", 3).never_says("apply again");
        refusal.says(&format!("\n  {path}\n"));
    }
}

#[test]
fn a_commit_is_undone_only_while_the_source_is_at_it() {
    let world = with_work();
    world.sh("withy apply one --commit; git switch -qc other");
    world.changes_nothing("apply one --undo", 3).says("git revert");
    world.sh("git switch -q main; git commit -q --allow-empty -m later");
    world.changes_nothing("apply one --undo", 3).says("git revert");
    world.sh("git reset -q HEAD~; echo mine >> README.md");
    world.changes_nothing("apply one --undo", 3).says("README.md");
    world.sh("git checkout -q README.md; withy apply one --undo");
    assert_eq!(world.sh("git log --format=%s; git status --short"), "base");
}

#[test]
fn the_advice_for_a_merge_that_cannot_be_undone_works() {
    let world = with_work();
    world.sh("withy apply one --merge; git commit -q --allow-empty -m later");
    let refusal = world.changes_nothing("apply one --undo", 3);
    world.sh(refusal.stderr.split('`').nth(1).unwrap());
    assert_eq!(world.read("app/README.md"), "old\n");
}

#[test]
fn another_trees_apply_to_the_same_file_is_undone_first() {
    let world = World::new();
    world.tree("one", "sed -i s/1/one/ src/lib.txt");
    world.tree("two", "sed -i s/9/two/ src/lib.txt");
    world.sh("withy apply one; withy apply two");
    world.changes_nothing("apply one --undo", 3).says("src/lib.txt");
    world.sh("withy apply two --undo; withy apply one --undo");
    assert_eq!(world.source_status(), "");
}

#[test]
fn an_apply_is_not_undone_on_a_branch_that_never_had_it() {
    let world = with_work();
    world.sh("git branch old; withy apply one; git add -A; git commit -qm all; git switch -q old");
    world.changes_nothing("apply one --undo", 3).says("the branch main");
}
