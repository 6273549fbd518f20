//! Files of every sort arrive as a checkout would write them, and an undo restores them exactly.

use std::os::unix::fs::MetadataExt;

use crate::world::World;

const LISTING: &str = r"find . -name .git -prune -o -printf '%p %y %m %l\n' | sort
                        find . -name .git -prune -o -type f -exec cksum {} + | sort";

/// Asserts that each way of applying makes the source like the tree, and can be undone.
#[track_caller]
fn assert_round_trip(world: &World, script: &str) {
    let tree = world.tree("one", script);
    let before = world.source_state();
    for options in ["", "--commit", "--merge"] {
        world.withy(&format!("apply one {options}")).ok();
        assert_eq!(world.sh(LISTING), world.sh_in(&tree, LISTING), "{options}");
        assert_eq!(world.source_status().is_empty(), !options.is_empty(), "{options}");
        world.withy("apply one --undo").ok();
        assert_eq!(world.source_state(), before, "{options}");
    }
    world.withy("checkpoint one").ok();
    assert_eq!(world.sh_in(&tree, "git status --short"), "");
}

#[test]
fn files_and_directories_trade_places() {
    let script = "rm -r src README.md; echo file > src; mkdir -p README.md/a; touch README.md/a/b";
    assert_round_trip(&World::new(), script);
}

#[test]
fn links_are_written_and_never_followed() {
    let world = World::new();
    world.write("outside/lib.txt", "not the source's\n");
    world.sh("ln -s $WORLD/outside folder; ln -s $WORLD/outside/lib.txt file; ln -s a moved
              git add .; git commit -qm links");
    let script = "rm -r src folder file README.md; ln -s $WORLD/outside src; ln -sfn b moved
                  mkdir folder; echo real | tee folder/lib.txt file; ln -s nowhere README.md";
    assert_round_trip(&world, script);
    assert_eq!(world.sh("ls ../outside; cat ../outside/*"), "lib.txt\nnot the source's");
}

#[test]
fn odd_names_and_binary_content() {
    let script = r#"
        for name in -rf 'a b' $'line\nbreak' $'tab\t' $'\xff\xfe' '*' ':(top)x' '"q"' 'a\b' \
            größe "$(printf %0255d 0)"
        do printf '\0\xff%s' "$name" > "./$name"; done"#;
    assert_round_trip(&World::new(), script);
}

#[test]
fn the_executable_bit_arrives_and_the_users_other_permissions_stay() {
    let world = World::new();
    world.sh("chmod +x src/lib.txt; git commit -qam executable");
    assert_round_trip(&world, "chmod +x README.md; chmod -x src/lib.txt");
    world.sh("chmod 600 README.md; chmod 750 src/lib.txt; withy apply one");
    assert_eq!(world.sh("stat -c %a README.md src/lib.txt"), "700\n640");
}

#[test]
fn a_directory_that_is_still_needed_stays_the_same_directory() {
    let world = World::new();
    world.tree("one", "git mv src/lib.txt src/renamed.txt");
    world.sh("chmod 700 src");
    let directory = std::fs::File::open(world.path("app/src")).unwrap();
    for args in ["apply one", "apply one --undo"] {
        world.withy(args).ok();
        assert_ne!(directory.metadata().unwrap().nlink(), 0, "a shell in it would be stranded");
        assert_eq!(world.sh("stat -c %a src"), "700");
    }
}

#[test]
fn line_endings_and_filters_apply_as_in_a_checkout() {
    let world = World::new();
    world.sh(
        "git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'
              printf '*.txt text eol=crlf\n*.rot filter=rot\n' > .gitattributes
              git add .; git commit -qm attributes; rm src/lib.txt; git checkout -q src",
    );
    let script = r"sed -i s/1/one/ src/lib.txt; echo plain > new.rot
                   echo '*.bat text eol=crlf' >> .gitattributes; printf 'a\r\n' > new.bat";
    assert_round_trip(&world, script);
    world.sh("sed -i s/9/mine/ src/lib.txt; withy apply one");
    assert_eq!(world.read("app/src/lib.txt"), "one\r\n2\r\n3\r\n4\r\n5\r\n6\r\n7\r\n8\r\nmine\r\n");
    assert_eq!(world.sh("git show withy/one:new.rot"), "cynva");
}

#[test]
fn a_filter_can_be_a_path_in_the_source_and_one_that_fails_is_named() {
    let world = World::new();
    world.program("app/rot", "#!/bin/sh\ntr a-z n-za-m\n");
    world.sh("git config filter.rot.clean ./rot; git config filter.rot.smudge ./rot
              echo '*.rot filter=rot' > .gitattributes; git add .; git commit -qm filter");
    world.tree("one", "echo plain | tee a.rot");
    world.tree("two", "echo plain | tee b.rot");
    world.withy("apply one").ok().never_says("filter");
    assert_eq!(world.read("app/a.rot"), "plain\n");
    world.tree("three", "echo '*.new filter=rot' >> .gitattributes; echo plain > c.new");
    let applied = world.withy("apply three").ok();
    if world.run(world.command("git").args(["--attr-source=HEAD", "version"])).code == Some(0) {
        assert_eq!(world.read("app/c.new"), "plain\n");
    } else {
        applied.says("files were written without their filter");
    }
    world.sh("git config filter.rot.smudge false");
    world.withy("apply two").ok().says("files were written without their filter");
}

#[test]
fn an_undo_restores_bytes_that_a_filter_hides_from_git() {
    let world = World::new();
    world.sh("git config filter.strip.clean 'grep -v secret'
              echo 'README.md filter=strip' > .git/info/attributes
              echo secret >> README.md; git add README.md");
    world.tree("one", "echo new > README.md");
    world.sh("withy apply one; git gc -q --prune=now; withy apply one --undo");
    assert_eq!(world.read("app/README.md"), "old\nsecret\n");
}

#[test]
fn a_repository_with_long_object_ids() {
    let world = World::empty();
    world.sh("git init -q --object-format=sha256; touch a; git add .; git commit -qm base");
    assert_round_trip(&world, "echo new > a");
}

#[test]
fn a_sparse_source_takes_what_is_inside_it_and_refuses_the_rest() {
    for index in ["--no-sparse-index", "--sparse-index"] {
        let world = World::new();
        world.tree("outside", "echo new > src/lib.txt");
        world.sh(&format!("git sparse-checkout set {index} docs"));
        world.job("inside", "", "echo new > README.md").ok().says("1 file changed");
        world.changes_nothing("apply outside", 3).says("sparse checkout\n  src/lib.txt");
        world.withy("apply inside --commit").ok();
        assert_eq!(world.sh("git diff --name-only HEAD~ HEAD; git status --short"), "README.md");
        assert!(!world.path("app/src").exists());

        world.job("beyond", "", "mkdir far; touch far/new").ok().says("1 file changed");
        world.withy("apply beyond").ok();
        assert!(world.path("app/far/new").exists());
    }
}

#[test]
fn a_submodule_is_left_alone_and_a_change_to_one_is_refused() {
    let world = World::new();
    world.sh("git clone -q . ../library; git submodule -q add ../library; git commit -qm library
              cd library; git commit -q --allow-empty -m ahead; touch mine");
    world.tree("one", "echo new > README.md");
    world.withy("apply one --commit").ok();
    assert_eq!(world.sh("git diff --name-only HEAD~ HEAD"), "README.md");
    assert_eq!(world.source_status(), " M library");

    world.sh("git submodule -q update");
    world
        .tree("two", "git submodule -q update --init; git -C library commit -q --allow-empty -m x");
    world.changes_nothing("apply two", 3).says("submodules\n  library");
}
