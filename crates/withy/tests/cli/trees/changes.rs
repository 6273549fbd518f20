//! Whether a tree has changed is a fact of its own, which no setting of git can hide.

use crate::world::{World, until};

#[test]
fn all_six_pairs_of_status_and_changes_occur_and_keep_their_trees() {
    let world = World::with_gates();
    for (changes, work) in [("changed", "touch new"), ("unchanged", "touch only.log")] {
        for (status, ending) in [("succeeded", "true"), ("failed", "false"), ("cancelled", "hold")]
        {
            let name = format!("{status}-{changes}");
            world.job(&name, "-d", &format!("{work}; {ending} {name}")).ok();
            if status == "cancelled" {
                world.held_at(&name);
                world.withy(&format!("stop {name}")).ok();
            }
            world.withy(&format!("wait {name}")).exits(i32::from(status != "succeeded"));
            assert_eq!(world.states(&name), format!("{status} ready {changes}"));
        }
    }
}

#[test]
fn changed_means_that_the_files_or_the_index_differ_from_the_base() {
    let world = World::new();
    let edit = "echo new > README.md";
    let cases = [
        ("changed", edit.to_owned()),
        ("changed", "rm README.md".into()),
        ("changed", "chmod +x README.md".into()),
        ("changed", "mkdir -p a/b; touch a/b/c".into()),
        ("changed", "git init -q nested".into()),
        ("changed", "git rm -q --cached README.md".into()),
        ("changed", "touch .env; git add -f .env".into()),
        ("changed", format!("{edit}; git commit -qam new")),
        ("changed", format!("{edit}; git add .; echo old > README.md")),
        ("unchanged", "touch README.md .env; mkdir empty".into()),
        ("unchanged", "git commit -q --allow-empty -m empty".into()),
        ("unchanged", format!("{edit}; git commit -qam new; git revert --no-edit HEAD")),
        ("unchanged", format!("{edit}; git commit -qam new; git checkout HEAD~ -- .")),
    ];
    for (number, (_, script)) in cases.iter().enumerate() {
        world.tree(&format!("t{number}"), script);
    }
    world.sh("echo moved > README.md; git commit -qam 'the source moves on'");
    let entries = world.withy("ls --json").ok().json();
    for (number, (changes, script)) in cases.iter().enumerate() {
        assert_eq!(entries[number]["changes"], *changes, "{script}");
    }
}

#[test]
fn hidden_edits_are_seen_shown_saved_and_applied() {
    for hide in [
        "git update-index --assume-unchanged README.md",
        "git update-index --skip-worktree README.md",
        "git update-index --assume-unchanged README.md; git update-index --skip-worktree README.md",
        "git config core.ignoreStat true; rm README.md; git checkout -q README.md",
    ] {
        let world = World::new();
        world.tree("one", hide);
        assert_eq!(world.states("one"), "ready unchanged", "{hide}");
        assert_eq!(world.sh_in_tree("one", "echo new > README.md; git status --short"), "");
        assert_eq!(world.states("one"), "ready changed", "{hide}");
        world.withy("diff one").ok().says("+new\n");
        world.withy("apply one").ok();
        assert_eq!(world.read("app/README.md"), "new\n");
        world.withy("checkpoint one").ok();
        assert_eq!(world.sh("git show withy/one:README.md"), "new");
    }
}

#[test]
fn a_new_file_counts_though_status_is_set_to_hide_it() {
    let world = World::new();
    world.sh("git config status.showUntrackedFiles no");
    world.job("one", "--no-checkpoint", "touch new").ok().says("with changes").says("new | +0 -0");
}

#[test]
fn an_edit_that_keeps_size_and_time_counts() {
    let world = World::new();
    world.sh("git config core.trustctime false; git config core.checkStat minimal");
    let age = "touch -d 2020-01-01 README.md";
    world.tree("one", &format!("{age}; git update-index --refresh"));
    // Git compares whole seconds.
    let next_second =
        "until [ $(date +%s) -gt $(($(stat -c %Z README.md) + 1)) ]; do sleep 0.1; done";
    let script = format!("{next_second}; echo new > README.md; {age}; git status --short");
    assert_eq!(world.sh_in_tree("one", &script), "");
    assert_eq!(world.states("one"), "ready changed");
}

#[test]
fn a_failed_inspection_is_unknown() {
    let world = World::new();
    world.tree("blind", "mkdir closed; touch closed/work; chmod 0 closed");
    world.tree("tracked", "echo new > src/lib.txt; chmod 0 src");
    world.tree("broken", "echo rubbish > $(git rev-parse --git-path index)");
    for name in ["blind", "tracked", "broken"] {
        assert_eq!(world.states(name), "ready unknown", "{name}");
    }
    world.withy("diff blind").ok().says("left out").says("closed");
    world.withy("diff broken").exits(1).says("index");
}

#[test]
fn an_inspection_that_hangs_is_unknown() {
    let world = World::with_gates();
    world.tree("one", "echo new > README.md");
    world.write("app/.git/info/attributes", "README.md filter=slow\n");
    world.sh("git config filter.slow.clean 'hold filter'");
    assert_eq!(world.states("one"), "ready unknown");
    let filter = world.held_at("filter");
    until("the filter has died", || !filter.is_alive());
}
