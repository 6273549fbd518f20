//! Which checks and hooks a commit has to pass, and where they run.

use super::{assert_no_trial_tree, checked, log, trees, world};

#[test]
fn without_a_check_it_needs_anyway() {
    let world = world();
    trees(&world, "a b");
    world.changes_nothing("land a", 3).says("there is no check").says("--anyway");
    world.withy("land a --anyway").ok().says("unchecked");
    world.changes_nothing("land b --check false --anyway", 1);
    assert_eq!(log(&world, "main"), "a");
}

#[test]
fn content_that_has_passed_is_not_checked_again() {
    let world = world();
    world.job("a", "--check ./test", "echo a > a.txt").ok();
    world.job("b", "--check ./test", "seq 2 > b.txt").ok();
    assert_eq!(checked(&world), "a.txt,b.txt");
    world.withy("land a b").ok();
    assert_eq!(checked(&world), "a.txt b.txt");
    world.sh("withy land --undo; withy land a b; withy land --undo");
    assert_eq!(checked(&world), "");
    world.withy("land a --check 'sh ./test'").ok();
    assert_eq!(checked(&world), "a.txt");
}

#[test]
fn each_commit_passes_the_checks_of_the_jobs_before_it_where_those_ran() {
    let world = world();
    world.sh_in(
        "app/src",
        "withy run --name guard --check 'test -e guard -a ! -e bad' -- touch guard",
    );
    world.job("other", "--check 'test -e other'", "seq 2 > other").ok();
    world.job("bad", "--check true", "seq 3 > src/bad").ok();
    let run = world.withy("land guard other bad --json").exits(1);
    assert_eq!(run.column("/outcome"), "landed landed left_out");
    run.says("together with guard, it fails");
}

#[test]
fn a_check_runs_fenced_in_a_tree_that_is_set_up_for_its_commit() {
    let world = world();
    world.program(
        "app/.withy/setup.sh",
        "#!/bin/sh\ncat *.txt > installed.log 2> /dev/null; true\n",
    );
    world.sh("echo .env > .worktreeinclude; git add .; git commit -qm setup; echo secret > .env");
    world.sh("withy trust");
    trees(&world, "a b");
    world.sh("touch uncommitted.txt");
    let check = "cat *.txt | cmp - installed.log && test -e .env -a ! -e uncommitted.txt && ! touch $WORLD/app/stray";
    world.withy(&format!("land a b --check '{check}'")).ok();
    assert_eq!(log(&world, "main"), "setup a b");

    // What a check has edited is not what would land.
    trees(&world, "c");
    world.changes_nothing("land c --check 'echo > c.txt'", 1).says("files changed while it ran");
    assert_no_trial_tree(&world);
}

#[test]
fn commits_are_signed_and_have_passed_the_hooks_whose_edits_are_checked() {
    let world = world();
    world.sh("ssh-keygen -q -t ed25519 -N '' -f ../key; git config gpg.format ssh; git config user.signingkey $WORLD/key");
    trees(&world, "a secret b");
    world.sh("git config commit.gpgsign true");
    world.hook(
        "pre-commit",
        "test ! -e secret.txt || { echo no secrets; exit 1; }
         grep -q '[a-z]' *.txt || exit 0; sed -i 's/.*/\\U&/' *.txt; exit 1",
    );
    let run = world.withy("land a secret b --check '! grep [a-z] *.txt'").exits(1);
    run.says("Left out secret").says("no secrets");
    assert_eq!(log(&world, "main"), "a b");
    assert_eq!(world.sh("git show main~:a.txt; cat b.txt | xargs"), "A1\nB1 B2 B3");
    assert_eq!(
        world.sh("for it in main main~; do git cat-file commit $it | grep -c ^gpgsig; done"),
        "1\n1"
    );
    world.changes_nothing("land a b --check true", 0);
    assert_eq!(world.entry("a")["landed"], true);
}

#[test]
fn kept_commits_are_each_checked() {
    let world = world();
    let commit = "git add .; git commit -qm";
    world
        .job(
            "good",
            "",
            &format!("touch a.txt; {commit} one; touch b.txt; {commit} two; touch c.txt"),
        )
        .ok();
    world
        .job(
            "broken",
            "",
            &format!("echo new > uses; {commit} early; echo new >> defines; {commit} late"),
        )
        .ok();
    world.withy("land good --keep-commits --check ./test -m rest").ok();
    assert_eq!(checked(&world), "a.txt,a.txt b.txt,a.txt b.txt c.txt");
    world
        .changes_nothing("land broken --keep-commits --check ./test", 1)
        .says("its commit \"early\" fails");
    world.withy("land broken --check ./test -m whole").ok();
    world.job("tidy", "", &format!("touch d.txt; {commit} three")).ok();
    world.withy("land tidy --keep-commits --check ./test -m unused").ok().says("is not used");
    assert_eq!(log(&world, "main"), "one two rest whole three");
}

#[test]
fn a_tree_that_breaks_the_setup_takes_no_other_with_it() {
    let world = world();
    world.program("app/.withy/setup.sh", "#!/bin/sh\ntest ! -e broken.txt\n");
    world.sh("git add .; git commit -qm setup; withy trust");
    trees(&world, "broken fine");
    world.hook("pre-commit", "true");
    world.withy("land broken fine --check ./test").exits(1).says("setup.sh failed");
    assert_eq!(log(&world, "main"), "setup fine");
}

#[test]
fn no_pass_counts_that_rests_on_other_files_than_the_commits() {
    let world = world();
    world.job("ignored", "--check 'test -e needed.log'", "touch a.txt needed.log").ok();
    world.changes_nothing("land ignored", 1).says("it fails");

    world.sh("mkdir docs; touch docs/page; git add .; git commit -qm docs");
    world.job("sparse", "--sparse docs --check 'test ! -e src'", "touch docs/new").ok();
    world.changes_nothing("land sparse", 1).says("it fails");
    world.sh("git sparse-checkout set docs");
    world.changes_nothing("land sparse", 1).says("it fails");

    world.hook("pre-commit", "touch generated");
    world.changes_nothing("land sparse --check 'test -e generated'", 1).says("it fails");
}

#[test]
fn a_weak_check_lets_nothing_break_what_a_later_job_needs() {
    let world = world();
    world.job("weak", "--check true", "echo missing > uses").ok();
    world.job("strict", "--check ./test", "seq 9 > fine.txt").ok();
    let run = world.withy("land weak strict --json").exits(1);
    assert_eq!([run.column("/name"), run.column("/outcome")], ["strict weak", "landed left_out"]);
    world
        .changes_nothing("land weak --check pytets --fix 1", 1)
        .says("it has no agent")
        .says("main fails that check without it too");
}
