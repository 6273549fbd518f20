//! A job that wrecks its own git directory keeps its files, and harms nothing else.

use crate::world::World;

const WORK: &str =
    "dir=$(git rev-parse --git-dir); echo one > one; git add .; git commit -qm one; echo two > two";

#[test]
fn slow_the_files_are_saved_whatever_is_left_of_it() {
    let world = World::lived_in();
    let before = world.users_git_data();
    let harms = [
        "rm -rf $dir",
        "rm -rf $dir/objects",
        "rm -rf $dir/objects/??",
        "echo broken > $dir/HEAD",
        "echo broken > $dir/index",
        "for object in $dir/objects/??/*; do rm $object; echo broken > $object; done",
        "rm -rf $dir/objects; ln -s $WORLD/app/.git/objects $dir/objects",
    ];
    for (number, harm) in harms.iter().enumerate() {
        let name = format!("job{number}");
        world
            .job(&name, "--no-fence", &format!("{WORK}; {harm}"))
            .ok()
            .says("on the commit from before");
        let view = "git status --short; git log --format=%s; git show HEAD:one HEAD:two";
        assert_eq!(
            world.sh_in_tree(&name, view),
            "Save worktree changes\nbase\none\ntwo",
            "{harm}"
        );
        assert_eq!(world.users_git_data(), before, "{harm}");
    }
}

#[test]
fn a_lost_link_or_config_costs_no_commit() {
    let world = World::new();
    for (name, harm) in [("link", "rm .git"), ("config", "echo '[' > $dir/config")] {
        world.job(name, "", &format!("{WORK}; {harm}")).ok().never_says("note:");
        assert_eq!(
            world.sh_in_tree(name, "git log --format=%s"),
            "Save worktree changes\none\nbase"
        );
    }
}

#[test]
fn commits_on_a_shallow_fetch_stay_out_of_the_repository() {
    let world = World::lived_in();
    let advance = "git update-ref refs/heads/main $(git commit-tree -p main -m $1 main^{tree})";
    world
        .sh_in("origin.git", &format!("advance() {{ {advance}; }}; advance second; advance third"));
    let before = world.users_git_data();
    let fetch = "git fetch -q --depth 1 file://$WORLD/origin.git main";
    world
        .job("looks", "", &format!("{fetch}; git checkout -q FETCH_HEAD; git switch -q -; {WORK}"))
        .ok()
        .never_says("note:");
    let result =
        world.job("builds", "", &format!("{fetch}; git reset -q --hard FETCH_HEAD; {WORK}"));
    result.ok().says("never fetched").says("its git directory is now");
    assert_eq!(world.users_git_data(), before);
    assert_eq!(world.sh("git show withy/builds:one"), "one");
    assert_eq!(world.sh("git -C ../home/data/*/git-* log --format=%s"), "one\nthird");
}
