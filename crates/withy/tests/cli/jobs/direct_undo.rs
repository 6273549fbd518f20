//! Taking the work of a direct job back.

use crate::world::World;

/// A little of all that a user may have lying about.
const UNCOMMITTED: &str = "
    echo staged > README.md; git add .; echo unstaged > README.md
    echo later > intended; git add -N intended; git update-index --assume-unchanged .gitignore
    mkdir -p own/empty becomes-file; echo x > becomes-file/x; echo x > becomes-folder
    echo private > own/key; chmod 600 own/key; chmod 750 own; echo secret > .env; ln -s own link
    git init -q nested; echo inner > nested/file";

const HAVOC: &str = "
    git add -A -- . ':!nested'; git commit -qm all; git switch -qc theirs
    git update-index --no-assume-unchanged .gitignore; : > .gitignore; echo other > .env
    rm -rf own link nested becomes-file becomes-folder; git rm -q src/lib.txt
    echo y > becomes-file; mkdir -p becomes-folder/deep/empty; echo y > becomes-folder/deep/y
    chmod 500 becomes-folder/deep; chmod +x README.md; ln -s nowhere link";

/// With the parts of git's state that `source_state` cannot tell apart.
fn state(world: &World) -> String {
    world.source_state() + &world.sh("git status --porcelain=v2")
}

#[test]
fn slow_all_comes_back_exactly_and_can_be_put_in_again() {
    let world = World::new();
    world.sh(&format!("{UNCOMMITTED}; git branch theirs"));
    let before = state(&world);
    world.sh("git branch -qD theirs");
    world.job("here", "--direct --yes", HAVOC).ok().says("the branch theirs is new");
    let after = state(&world);
    world.collect_garbage();
    world.withy("gc --yes").ok();

    world.withy("apply here --undo").ok();
    let theirs = world.sh("git rev-parse theirs; git branch -f theirs");
    assert_eq!(state(&world), before);
    assert_eq!(world.states("here"), "succeeded direct unchanged");
    world.changes_nothing("apply here --undo", 1);
    world.changes_nothing("apply here", 3).says("theirs has moved");
    world.sh(&format!("git branch -f theirs {theirs}"));
    world.withy("apply here").ok();
    assert_eq!(state(&world), after);

    let snapshots = world.withy("snapshots here --json").json();
    let start = snapshots[0]["id"].as_str().unwrap();
    world.withy(&format!("restore here --snapshot {start} --as old")).ok();
    let seen =
        world.sh_in_tree("old", "git show :README.md; cat README.md .env; git diff --stat src");
    assert_eq!(seen, "staged\nunstaged\nsecret");
    world.withy("discard old").ok();
    assert_eq!(state(&world), after);
}

#[test]
fn what_the_user_has_done_since_is_kept_or_stops_it() {
    let world = World::new();
    let script = "echo work > README.md; git add .; mkdir new; echo work | tee new/file > build.log
                  rm -r src";
    world.job("here", "--direct", script).ok();
    for (edit, path, take_back) in [
        ("echo mine >> new/file", "new/file", "echo work > new/file"),
        ("git add new", "new/file", "git rm -rq --cached new"),
        ("git commit -qm mine", "README.md", "git reset -q --soft HEAD~"),
        ("ln -s new src", "src", "rm src"),
        ("touch .git/index.lock", "index.lock", "rm .git/index.lock"),
    ] {
        world.sh(edit);
        world.changes_nothing("apply here --undo", 3).says(path);
        world.sh(take_back);
    }
    world.sh("echo mine | tee new/mine build.log staged intended > committed; git add committed
         git commit -qm mine committed; git add staged; git add -N intended");
    world.withy("apply here --undo").ok().says("build.log");
    assert_eq!(world.source_status(), " A intended,A  staged,?? new/mine");
    assert_eq!(world.sh("cat README.md build.log; git log --format=%s"), "old\nmine\nmine\nbase");
}

#[test]
fn a_merge_that_it_has_finished_in_a_linked_worktree_is_under_way_again() {
    let world = World::new();
    world.sh(
        "git worktree add -q ../linked; echo ours > README.md; git commit -qam ours; cd ../linked
         echo theirs > README.md; git commit -qam theirs; git merge main || true",
    );
    let look = || world.sh_in("linked", "git status; git ls-files -s; git log; cat README.md");
    let before = (look(), state(&world));
    let script = "echo both > README.md; git commit -qam merged";
    world.job("here", "--direct --yes --repo ../linked", script).ok();
    world.withy("diff here").ok().says("-<<<<<<<").says("+both");
    world.withy("apply here --undo").ok();
    assert_eq!((look(), state(&world)), before);
}

#[test]
fn slow_an_undo_that_is_killed_at_any_point_is_finished_or_has_not_begun() {
    let world = World::new();
    world.sh("echo mine > notes");
    let before = state(&world);
    let script = "echo work > README.md; git commit -qam work; git switch -q --detach; rm notes";
    world.job("here", "--direct --yes", script).ok();
    let after = state(&world);
    world.await_quiet();
    // Each blow that leads to the other side is followed by one on the way back.
    let (mut is_undone, mut point) = (false, 0);
    loop {
        let command = if is_undone { "apply here" } else { "apply here --undo" };
        let run = world.run(world.withy_command(command).env("WITHY_CRASH", point.to_string()));
        world.withy("ls").ok().never_says("warning");
        let now = state(&world);
        is_undone = world.entry("here")["changes"] == "unchanged";
        assert_eq!(&now, if is_undone { &before } else { &after }, "at point {point}: {run}");
        if run.code == Some(0) {
            break;
        }
        point += 1;
    }
    assert!(point >= 12, "only {point} points were passed");
    assert_eq!(world.sh("find . -name '*withy*' -type f"), "");
}

#[test]
fn a_repository_that_it_destroys_is_put_back() {
    let world = World::new();
    world.sh("git tag -am one one; git branch other; git gc -q; echo mine > notes; git add notes");
    let before = state(&world);
    world.job("gone", "--direct --yes --no-fence", "rm -rf .git src").ok().says("put back");
    world.withy("apply gone --undo").ok();
    assert_eq!(state(&world), before);

    let look = || world.sh("git status --short; git log --format=%H; cat src/lib.txt");
    let (before, anew) = (look(), "rm -rf .git src; git init -q; git add .; git commit -qm anew");
    world.job("anew", "--direct --yes --no-fence", anew).ok().says("in place of one whose HEAD");
    world.withy("apply anew --undo").ok();
    assert_eq!(look(), before);
    world.sh("git rev-parse one other");
}

#[test]
fn a_tag_that_it_deletes_is_kept_and_named() {
    let world = World::new();
    world.sh("git tag -am precious one $(git commit-tree -m lone HEAD^{tree})");
    let script = "git tag -d one; git gc -q --prune=now";
    world.job("here", "--direct", script).ok().says("as it was").says("refs/tags/one");
    world.job("next", "--direct", "git tag two").ok().never_says("as it was");
    world.sh("git fetch -q --tags $WITHY_HOME/data/*/direct/git*");
    assert_eq!(world.sh("git tag -n1 one | xargs; git log --format=%s one"), "one precious\nlone");
}

#[test]
fn other_worktrees_inside_stay_as_they_are_and_all_else_is_named() {
    let world = World::with_gates();
    world.sh(
        "echo trees >> .gitignore; git commit -qam ignore; echo secret > .env; mkdir -p old.log/in
         for name in adopted plain removed deleted; do git worktree add -q trees/$name; done
         withy adopt trees/adopted; withy adopt trees/removed; touch trees/deleted/notes",
    );
    let script = "touch work; git add work; git commit -qm work; hold go
                  echo theirs > .env; rm -r old.log trees/deleted; touch {1..30}.log";
    world.job("here", "-d --direct --no-fence", script).ok();
    world.held_at("go");
    world.sh("git worktree add -q trees/new; withy rm removed
         for name in adopted plain new; do echo mine | tee trees/$name/{notes,README.md}; done");
    let theirs =
        || world.sh("ls -I deleted trees; cat trees/{adopted,plain,new}/{notes,README.md}");
    let before = theirs();
    world.open_gate("go");
    world.withy("wait here").ok();

    let undone = world.withy("apply here --undo").ok().says("other worktrees: trees/adopted");
    let named = ["work", ".env", "old.log", "trees/deleted", "9.log", "refs/heads/main, from"];
    named.iter().fold(undone, |undone, name| undone.says(name));
    assert_eq!(theirs(), before);
    assert_eq!(world.sh("cat .env trees/deleted/notes; ls old.log"), "secret\nin");
    world.withy("restore removed").ok();
}

#[test]
fn the_trash_of_a_tree_inside_is_no_part_of_the_checkout() {
    let world = World::with_gates();
    let _chores = world.block_chores();
    world.sh("echo trees >> .gitignore; git commit -qam ignore; git worktree add -q trees/old
         withy adopt trees/old; withy rm old");
    world.job("here", "-d --direct", "touch work; hold go").ok();
    world.held_at("go");
    assert!(world.sh("ls -A trees").starts_with(".trash-"));
    world.withy("gc --yes").ok();
    assert_eq!(world.sh("ls -A trees"), "");
    world.open_gate("go");
    world.withy("wait here").ok();

    world.withy("apply here --undo").ok();
    assert_eq!(world.sh("ls -A trees"), "");
}

#[test]
fn a_turn_whose_end_cannot_be_saved_fails_and_later_edits_are_not_its_own() {
    let world = World::new();
    let script = "echo work > README.md; mkdir -p $(printf 'deep/%.0s' {1..260})";
    world.job("here", "--direct", script).exits(1).says("the source could not be saved");
    world.withy("doctor").says("here: the source could not be saved");
    world.withy("apply here --undo").exits(3).says("the source could not be saved");
    world.sh("rm -r deep; echo mine > notes; echo mine > src/lib.txt; git add notes");
    world.withy("apply here --undo").ok().says("changed after its turn: notes, src/lib.txt");
    assert_eq!(world.source_status(), "A  notes, M src/lib.txt");
    world.withy("doctor").ok();
}

#[test]
fn dependencies_come_back_or_their_loss_has_been_accepted() {
    let world = World::new();
    world.sh("echo node_modules >> .gitignore; touch package.json; git add .; git commit -qm node
         mkdir -p node_modules/pad; seq 2000 > node_modules/pad/index.js");
    let before = state(&world);
    world.job("here", "--direct", "rm -r node_modules").ok();
    world.withy("apply here --undo").ok().says("node_modules");
    assert_eq!(state(&world), before);
    assert_eq!(world.sh("wc -l < node_modules/pad/index.js"), "2000");

    world.configure("[snapshots]\nignored-budget = '4KiB'");
    world
        .changes_nothing("run --direct -- rm -r node_modules", 3)
        .says("--accept-loss node_modules");
}

#[test]
fn a_submodule_whose_head_stays_is_named() {
    let world = World::new();
    world.repositories("library");
    world.sh("git -c protocol.file.allow=always submodule add -q ../library; git commit -qm add");
    world.job("here", "--direct", "cd library; echo work > README.md; git commit -qam work").ok();
    world.withy("apply here --undo").ok().says("the HEAD and index of submodules: library");
    assert_eq!(world.read("app/library/README.md"), "library\n");
}

#[test]
fn a_later_check_can_destroy_nothing_that_is_not_saved() {
    let world = World::new();
    world.configure("[snapshots]\nignored-budget = '4KiB'");
    world.job("here", "--direct", "touch made").ok();
    world.sh("echo mine > notes; echo secret > .env; head -c 5K /dev/urandom > data.log");
    let check = "check here -- git clean -qfdx";
    world.changes_nothing(check, 3).says("data.log");

    world.sh("rm data.log");
    let run = world.withy(check).exits(1);
    let said = run.stdout + &run.stderr;
    world.sh(said.split('`').find(|part| part.starts_with("withy restore")).unwrap());
    assert_eq!(world.sh_in_tree("NEW", "cat notes .env"), "mine\nsecret");
}
