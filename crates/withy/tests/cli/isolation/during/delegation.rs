//! Trees that are made from a tree whose turn runs.

use super::{WORK, pause, resume};
use crate::world::World;

#[test]
fn a_child_starts_from_a_private_commit_and_its_parent_merges_its_branch() {
    let world = World::lived_in();
    let before = world.users_git_data();
    let script = "echo one > one; git add .; git commit -qm one
        withy run --name child -- sh -c 'cp one two'
        git merge -q withy/child; test -f two
        echo three > three; git add .; git commit -qm three
        withy sync child; git diff --exit-code withy/child
        echo carried > four; withy run --carry --name carrier -- cp four five; withy apply carrier";
    world
        .job("parent", "", script)
        .ok()
        .never_says("stay with the tree")
        .never_says("changed during");
    assert_eq!(world.users_git_data(), before);
    world.collect_garbage();
    assert_eq!(world.sh("git show withy/parent:two withy/parent:five"), "one\ncarried");
    assert_eq!(world.sh("grep -rlF home/git/ ../home/data .git/worktrees || true"), "");
    world.withy("doctor").ok();
}

#[test]
fn a_parent_commits_a_childs_work_and_that_can_be_undone_after_its_turn() {
    let world = World::lived_in();
    let script = "echo one > one; git add .; git commit -qm one
        withy run --name a -- cp one a; withy run --name b -- cp one b
        withy apply a --commit --message from-a; test \"$(git log -1 --format=%s)\" = from-a
        withy apply a --undo; test ! -e a; withy apply b --commit --message from-b
        test -z \"$(git status --short)\"";
    world.job("parent", "", script).ok().never_says("stay with the tree");
    assert_eq!(world.sh("git log --format=%s withy/parent"), "from-b\none\nbase");
    world.collect_garbage();
    world.withy("apply b --undo").ok();
    assert_eq!(world.sh("git fsck --no-dangling; git log --format=%s withy/parent"), "one\nbase");
}

#[test]
fn the_user_works_from_inside_a_tree_whose_turn_runs() {
    let world = World::new();
    pause(&world, WORK, "git reset -q --hard HEAD~");
    let path = world.tree_path("job");
    let inside = |script: &str| world.sh_in(&path, script);
    assert_eq!(inside("withy path job"), path.to_str().unwrap());
    assert_eq!(inside("withy exec job -- git log -1 --format=%s"), "one");
    inside("withy new mine; withy run --name second -- cp one copy");
    let hook = r#"echo "{\"hook_event_name\":\"WorktreeCreate\",\"cwd\":\"$PWD\",\"name\":\"session\"}" | withy hook claude-create"#;
    inside(hook);
    resume(&world);
    world.collect_garbage();
    for name in ["mine", "second", "session"] {
        let view = "git show HEAD:one; git rev-parse --git-common-dir";
        assert_eq!(
            world.sh_in_tree(name, view),
            format!("one\n{}", world.path("app/.git").display())
        );
    }
    world.withy("doctor").ok();
}
