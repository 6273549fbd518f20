//! `diff`: everything against the base, without a trace in the repository.

use insta::assert_snapshot;

use crate::world::World;

const EVERY_KIND: &str = r"
    echo committed > committed; git add .; git commit -qm one
    echo staged > staged; git add staged
    echo unstaged > README.md
    echo new > 'new file'; printf '\0\1\2' > binary; ln -s README.md link
    git rm -q src/lib.txt; touch ignored.log";

#[test]
fn the_patch_holds_every_kind_of_change_and_git_can_apply_it() {
    let world = World::new();
    let tree = world.tree("one", EVERY_KIND);
    world.sh("git config diff.noprefix true; git config color.ui always");
    assert_snapshot!(world.withy("diff one --stat"), @r"
    exit 0
    --- stdout
      README.md   | +1 -1
      binary      | binary
      committed   | +1 -0
      link        | +1 -0
      new file    | +1 -0
      src/lib.txt | +0 -9
      staged      | +1 -0
      7 files changed, +5 -10
    --- stderr
    ");
    let json = world.withy("diff one --json").ok().json();
    assert_eq!(json["patch"], world.withy("diff one").ok().stdout);
    assert_eq!(json["diffstat"]["files_changed"], 7);
    world.sh("withy diff one | git apply");
    world.sh(&format!("diff -r --no-dereference -x .git -x '*.log' -x src . {}", tree.display()));
}

#[test]
fn looking_writes_no_index_and_no_object() {
    let world = World::new();
    world.sh("git config core.splitIndex true; git config core.untrackedCache true");
    world.tree("one", &format!("{EVERY_KIND}; touch .gitignore"));
    let look = "find .git -type f -exec cksum {} + | sort; stat -c %y .git/worktrees/one/index";
    let before = world.sh(look);
    for args in ["diff one", "diff one --stat", "show one", "ls"] {
        world.withy(args).ok();
        assert_eq!(world.sh(look), before, "{args}");
    }
}

#[test]
fn the_base_is_the_pinned_one_wherever_the_source_goes() {
    let world = World::new();
    world.tree("one", "");
    world.sh("echo moved > README.md; git commit -qam moved");
    assert_eq!(world.withy("diff one").ok().says("no changes").stdout, "");
}

#[test]
fn content_that_is_only_staged_is_shown_or_named() {
    let world = World::new();
    let script = "echo staged | tee README.md gone both; git add .; \
                  echo old > README.md; rm gone; echo later > both";
    world.tree("one", script);
    let diff = world.withy("diff one").ok().says("-old\n+staged\n").says("b/gone").says("+later\n");
    diff.says("taken from the index").says("the index holds another version: both");
}

#[test]
fn it_pages_on_a_terminal_only() {
    let world = World::new();
    world.tree("one", r"echo new > README.md; printf '\0' > binary");
    world.sh("git config core.pager 'sed s/^/paged:/'");
    let shown = |settings: &str| world.on_terminal(&format!("{settings} withy diff one")).finish();
    shown("").ok().says("paged:\x1b[32m+new").says("Binary files");
    shown("NO_COLOR=1").ok().says("paged:+new");
    shown("NO_COLOR=1 GIT_PAGER=").ok().says("\n+new");
    shown("NO_COLOR=1 GIT_PAGER=no-such-pager").ok().says("\n+new");
    shown("GIT_PAGER=true").ok().never_says("new");
    world.withy("diff one").ok().says("\n+new").says("GIT binary patch");
}

#[test]
fn a_hidden_file_is_read_whatever_its_stat_data_says() {
    let world = World::new();
    // Within one second, git sees no change in the time of the inode.
    let edit = "touch -d 2020-01-01 README.md; git update-index --refresh
                git update-index --assume-unchanged README.md; echo odd > README.md
                touch -d 2020-01-01 README.md";
    world.tree("work", edit);
    world.withy("diff work").ok().says("+odd");
    world.withy("checkpoint work").ok();
    assert_eq!(world.sh_in_tree("work", "git show HEAD:README.md"), "odd");
}
