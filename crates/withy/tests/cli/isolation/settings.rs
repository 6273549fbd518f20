//! What Withy's own git does with the settings that a job has left.

use super::shapes::{CRYPT, cloned, later, round_trip};
use crate::world::World;

#[test]
fn slow_what_a_job_has_unlocked_is_not_committed_in_plain_text() {
    let world = cloned(World::new(), CRYPT, "git clone -q $url app");
    let script = "git-crypt unlock $WORLD/key; echo plain >> secret; echo work > work
        withy diff job > during";
    let result = world.job("job", "", script).ok();
    result.says("lacks the filter git-crypt").says("only its jobs and checks have the filter");
    assert_eq!(world.sh("git rev-list --count HEAD..withy/job"), "0");
    assert_eq!(world.sh("stat -c %a .git/worktrees/job/git-crypt/keys/default"), "600");
    assert_eq!(world.sh_in_tree("job", "grep -a ^diff during | grep -c secret || true"), "0");

    world.withy("diff job --stat").ok().says("lacks the filter git-crypt, for secret");
    world.withy("apply job --commit").ok().says("lacks the filter git-crypt, for secret");
    assert_eq!(world.sh("git show --name-only --format= HEAD"), "during\nwork");
    world.withy("sync job").ok();
    assert_eq!(world.sh_in_tree("job", "cat secret"), "old\nplain");
    let objects = "git cat-file --batch-all-objects --batch | grep -acx plain || true";
    assert_eq!(world.sh(objects), "0");

    let commit = "git commit -qam job; git cat-file blob HEAD:secret | grep -qa GITCRYPT";
    world.tell("check job -- sh -ec", commit).says("had passed");
    world
        .sh("echo other >> secret; git commit -qam other; git -C $(withy path job) reset -q HEAD^");
    world.withy("sync job").exits(3).says("lacks the filter git-crypt, for secret");
    assert_eq!(world.sh_in_tree("job", "cat secret"), "old\nplain");
}

#[test]
fn slow_nor_does_a_setup_script_replace_committed_files_with_what_it_has_unlocked() {
    let world = cloned(World::new(), CRYPT, "git clone -q $url app");
    world.program(
        "app/.withy/setup.sh",
        "#!/bin/sh\ngit-crypt unlock $WITHY_SOURCE_TREE_PATH/../key\n",
    );
    world.sh("git add .; git commit -qm setup; withy trust");
    world.withy("new work").ok().says("only its jobs and checks have the filter git-crypt");
    world.sh_in_tree("work", "grep old secret; touch -d 2001-01-01 secret; echo new > new");
    world.withy("apply work --commit").ok();
    assert_eq!(world.sh("git show --name-only --format= HEAD"), "new");
}

#[test]
fn what_a_job_has_excluded_is_no_change() {
    let world = World::new();
    let script = "echo token >> $(git rev-parse --git-path info/exclude); touch token work
        printf 'rules\nnotes\n' > rules; git config core.excludesFile rules; touch notes";
    world.job("job", "", script).ok();
    assert_eq!(world.sh("git diff --name-only HEAD withy/job"), "work");
    world.withy("diff job --stat").ok().never_says("token").never_says("notes");
    world.sh("echo users >> .git/info/exclude");
    later(&world, "job", "touch users; test -z \"$(git status --short)\"");
    round_trip(&world, "job");
    world.sh_in_tree("job", "test -f token -a -f notes");
    world.withy("apply job --anyway").ok();
    assert_eq!(world.source_status(), "?? work");
}

#[test]
fn its_worktree_config_is_only_for_later_turns_apart_from_the_sparse_checkout() {
    let world = World::new();
    world.sh("git config extensions.worktreeConfig true");
    let script = r#"echo '*.x filter=f' > .gitattributes; echo new > new.x; git sparse-checkout set docs
        git config --worktree filter.f.clean "touch $WORLD/app/ran; cat"
        git config --worktree core.bare true"#;
    world.job("job", "", script).ok().says("lacks the filter f, for new.x");
    world.withy("diff job").ok();
    assert_eq!(
        world.sh_in_tree("job", "git sparse-checkout list; git add .; git reset -q"),
        "docs"
    );
    assert_eq!(world.source_status(), "");

    world.sh_in_tree("job", "git config --worktree my.key yes");
    later(&world, "job", "git config my.key; git config filter.f.clean; git log -1; test ! -e src");
    later(
        &world,
        "job",
        "git config --worktree --unset filter.f.clean; git rev-parse --show-toplevel",
    );
    later(&world, "job", "git config my.key; test -z \"$(git config filter.f.clean)\"");
}

#[test]
fn slow_no_filter_that_it_gives_a_submodule_runs_outside_it() {
    let world = World::new();
    world.sh("git init -q ../lib; echo one > ../lib/file; git -C ../lib add .; git -C ../lib commit -qm lib
        git -c protocol.file.allow=always submodule -q add $WORLD/lib; git commit -qm lib");
    // With the same size, only the filter's output could tell that a file has changed.
    let script = r#"git init -q lib/own; echo one > lib/own/file; git -C lib/own add .
        git -C lib/own commit -qm own; git -C lib add own
        for place in lib lib/own; do
            echo '* filter=a=b' > $(git -C $place rev-parse --path-format=absolute --git-path info/attributes)
            git -C $place config filter.a=b.clean "touch $WORLD/app/ran; cat"; echo two > $place/file
        done"#;
    world.job("job", "", script).ok().says("the submodule lib has uncommitted changes");
    world.withy("diff job").ok();
    world.withy("show job").ok();
    world.sh("git remote add origin $WORLD/lib");
    world.configure("[close]\nenabled = true");
    world.withy("close job --yes").exits(3);
    world.configure("");
    world.withy("rm job").ok();
    assert_eq!(world.source_status(), "");
}
