//! `.worktreeinclude`: copying ignored files of the source into a tree.

use crate::world::World;

/// A world whose repository also ignores `ignored`, and has the include file `include`.
fn including(ignored: &str, include: &str) -> World {
    let world = World::new();
    world.sh(&format!("printf '%s\\n' {ignored} >> .gitignore; git commit -qam ignore"));
    world.write("app/.worktreeinclude", include);
    world
}

/// The files and links of the tree `name` that git does not track.
fn copies(world: &World, name: &str) -> String {
    world.sh_in_tree(name, "git ls-files --others | LC_ALL=C sort | xargs")
}

#[test]
fn the_include_file_is_read_as_any_editor_saves_it() {
    let world = World::new();
    world.sh("echo a > .env; echo b > é.log; echo c > other.log");
    let utf16 = "\u{feff}.env\r\né.log\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: [Vec<u8>; 4] = [
        "# secrets\n\n.env  \né.log".into(),
        "\u{feff}.env\r\n\r\né.log\r\n".into(),
        ".env \r\né.log\r".into(),
        utf16,
    ];
    for (number, form) in forms.iter().enumerate() {
        world.write("app/.worktreeinclude", form);
        let tree = world.tree(&format!("t{number}"), "");
        assert_eq!(world.sh_in(tree, "cat .env *.log | xargs"), "a b", "{form:?}");
    }
}

#[test]
fn patterns_select_only_what_is_ignored_and_untracked() {
    let world =
        including("local/ out/", "**/*.log\n!noisy.log\nlocal/**/keep\nnotes*\nout/*\n!out/big\n");
    world.sh("mkdir -p local/a/b notes out/big new; echo tracked > src/tracked.log
              git add -f src/tracked.log; git commit -qm log; echo edited > src/tracked.log
              touch a.log noisy.log src/b.log local/a/b/keep local/a/drop notes.txt notes/a notes/c.log
              touch out/small out/big/file new/d.log new/plain .env");
    let before = world.source_state();
    world.withy("new work --no-branch").ok().says("copied a.log");
    assert_eq!(
        copies(&world, "work"),
        "a.log local/a/b/keep new/d.log notes/c.log out/small src/b.log"
    );
    assert_eq!(world.sh_in_tree("work", "cat src/tracked.log; git status --short"), "tracked");
    assert_eq!(world.source_state(), before);
}

#[test]
fn what_the_base_tracks_or_does_not_ignore_is_left_out() {
    let world = World::new();
    world.sh("echo old > a.log; git add -f a.log; git commit -qm log; git tag before
              git rm -q --cached a.log; echo secret >> .gitignore; git commit -qam ignore
              echo new | tee a.log secret .env; printf 'a.log\\nsecret\\n.env\\n' > .worktreeinclude");
    world
        .withy("new work --base before")
        .ok()
        .says("a.log: the tree has its own")
        .says("secret: the tree does not ignore it");
    assert_eq!(copies(&world, "work"), ".env");
    assert_eq!(world.sh_in_tree("work", "cat a.log"), "old");
}

#[test]
fn a_directory_that_ignores_itself_is_copied_with_its_modes_and_no_hard_links() {
    let world = World::new();
    world.sh(
        "mkdir -p .venv/bin .venv/empty .venv/shut; echo '*' > .venv/.gitignore
              echo x | tee .venv/bin/tool .venv/key .venv/shut/file; echo .venv > .worktreeinclude
              chmod 775 .venv/bin/tool; chmod 400 .venv/key; chmod 555 .venv/shut; chmod 750 .venv",
    );
    let list = r"find .venv -printf '%p %y %m\n' -type f -printf '%p %n %T@\n' | sort";
    let before = world.sh(list);
    assert_eq!(world.sh_in(world.tree("work", ""), list), before);
    assert_eq!(world.states("work"), "ready unchanged");
}

#[test]
fn links_stay_inside_the_tree_or_are_listed() {
    let world = including("deps", "deps\n.env\n");
    world.sh("mkdir -p deps/.bin ../away; echo tool > deps/tool; echo secret > ../away/file
              ln -s ../tool deps/.bin/near; ln -s $PWD/deps/tool deps/.bin/full
              ln -s ../../away deps/out; ln -s $WORLD/away/file .env; mkfifo deps/pipe");
    world
        .withy("new work")
        .ok()
        .says("deps/out -> ../../away: the link leaves the source")
        .says(".env -> ")
        .says("deps/pipe");
    assert_eq!(copies(&world, "work"), "deps/.bin/full deps/.bin/near deps/tool");
    assert_eq!(world.sh_in_tree("work", "readlink deps/.bin/* | xargs"), "../tool ../tool");
}

#[test]
fn nothing_is_written_through_a_tracked_link() {
    let world = World::new();
    world.sh("mkdir ../away; ln -s $WORLD/away conf; git add conf; git commit -qm link; git tag linked
              git rm -q conf; mkdir conf; touch conf/plain conf/.env; git add .; git commit -qm folder
              echo .env > .worktreeinclude");
    world.withy("new work --base linked").ok().says("conf/.env: the tree has its own");
    assert_eq!(world.sh("ls -A ../away"), "");
}

#[test]
fn the_advice_on_an_ignored_env_comes_once() {
    let world = World::new();
    world.withy("new none").ok().never_says(".worktreeinclude");
    world.write("app/.env", "A=1\n");
    world.withy("new first").ok().says(".worktreeinclude");
    world.job("second", "", "test ! -e .env").ok().never_says(".worktreeinclude");
}

#[test]
fn the_advice_names_installed_packages_and_following_it_leaves_nothing_behind() {
    let world = World::new();
    world.sh(
        "echo node_modules/ >> .gitignore; git commit -qam ignore; mkdir node_modules .venv venv
              touch node_modules/dep .venv/pyvenv.cfg venv/pyvenv.cfg; echo '*' > .venv/.gitignore
              git add venv; git commit -qm tracked",
    );
    let advised = world.withy("new first").ok().says("your ignored node_modules, .venv;");
    world.sh(advised.stderr.split('`').nth(1).unwrap());
    world.job("second", "", "cat node_modules/dep .venv/pyvenv.cfg").ok().never_says("stay out");
}

/// Adds a real virtualenv, with a launcher and an editable install as pip writes them.
fn with_virtualenv(world: &World, name: &str) {
    world.sh(&format!(
        r#"echo __pycache__ >> .gitignore; touch pyproject.toml src/mine.py; git add .; git commit -qm py
           python3 -m venv --without-pip {name}; echo '*' > {name}/.gitignore; echo {name} > .worktreeinclude
           echo $PWD/src > $(echo {name}/lib/*/site-packages)/mine.pth
           printf '#!%s\nimport mine, sys\nprint(mine.__file__, sys.prefix)\n' $PWD/{name}/bin/python > {name}/bin/tool
           chmod +x {name}/bin/tool"#
    ));
}

#[test]
fn slow_a_copied_virtualenv_runs_the_code_of_its_own_tree() {
    // A snapshot drops the first, and saves the second.
    for venv in [".venv", "env"] {
        let world = World::new();
        with_virtualenv(&world, venv);
        let is_its_own = format!(r#"test "$(tool)" = "$PWD/src/mine.py $PWD/{venv}""#);
        let activated = format!(". {venv}/bin/activate; {is_its_own}");
        world.withy("warm").ok();
        world.withy("new work").ok().never_says("warning");
        world.sh_in_tree("work", &activated);
        world.withy("rm work").ok();
        world.withy("restore work --as fork").ok().never_says("warning");
        world.withy("restore work").ok();
        world.sh_in_tree("work", &activated);
        world.sh_in_tree("fork", &activated);
        world.sh(&format!("{activated}; withy run -- sh -c '{is_its_own}'"));
    }
}

#[test]
fn a_virtualenv_that_cannot_be_relocated_is_named() {
    let world = World::new();
    world.configure(&format!("[trees]\nroot = {:?}", world.path("my trees")));
    with_virtualenv(&world, ".venv");
    world.withy("new work").ok().says("still lead to").says(".venv/bin/tool: the tree's path");
}

#[test]
fn copies_stay_out_of_git_even_once_they_are_not_ignored() {
    let world = World::new();
    world.sh("echo secret > .env; echo .env > .worktreeinclude");
    world.job("work", "", "grep -q secret .env; : > .gitignore").ok().says("left out");
    world.sh("rm .worktreeinclude");
    world.withy("diff work").ok().says(".gitignore").never_says("secret");
    world.withy("rm work").ok();
    world.sh("echo changed > .env");
    world.withy("restore work --as fork").ok();
    world.withy("restore work").ok();
    for name in ["work", "fork"] {
        assert_eq!(world.sh_in_tree(name, "echo more >> README.md; cat .env"), "secret");
        world.withy(&format!("checkpoint {name}")).ok();
    }
    world.withy("apply work --commit").ok();
    world.sh("! git cat-file -e $(echo secret | git hash-object --stdin)");
}

#[test]
fn slow_a_dropped_cache_is_copied_again_whatever_the_include_file_says() {
    let world = including("node_modules", "node_modules\n.env\n");
    world.sh("touch package.json; git add package.json; git commit -qm js
              mkdir node_modules; echo 1 | tee node_modules/dep .env");
    world.tree("work", "echo edited > .env");
    world.withy("rm work").ok().says("node_modules");
    world.sh("rm .worktreeinclude; echo 2 | tee node_modules/dep .env");
    for (name, args) in [("fork", "restore work --as fork"), ("work", "restore work")] {
        world.withy(args).ok().says("copied node_modules");
        assert_eq!(world.sh_in_tree(name, "cat node_modules/dep .env | xargs"), "2 edited");
    }
}

#[test]
fn close_accepts_untouched_copies_and_drops_copied_caches() {
    let world = including("node_modules", "node_modules\n.env\n*.log\n");
    world.sh("git init -q --bare ../origin; git remote add origin ../origin
              touch package.json; git add package.json; git commit -qm js
              mkdir node_modules; echo 1 | tee node_modules/dep .env; ln -s .env link.log");
    world.tree("kept", "echo 2 > .env; ln -sf README.md link.log");
    world.tree("work", "echo 2 > node_modules/new");
    world.configure("[close]\nenabled = true\n");
    world
        .withy("close kept --yes")
        .exits(3)
        .says(".env is no longer")
        .says("link.log is no longer");
    world.withy("close work --yes").ok().says("node_modules");
}

#[test]
fn slow_a_file_that_cannot_be_copied_fails_the_creation_restorably() {
    let world = World::new();
    world.sh("echo secret > .env; chmod 0 .env; echo .env > .worktreeinclude");
    world.withy("new manual").exits(1).says("cannot copy .env").says("was removed");
    world.job("job", "", "touch $WORLD/started").exits(1).says("cannot copy .env");
    assert!(!world.path("started").exists());
    assert_eq!(world.sh("git worktree list | wc -l; git branch --list 'withy/*'"), "1");
    for name in ["manual", "job"] {
        assert_eq!(world.entry(name)["tree"], "removed");
        world.withy(&format!("restore {name}")).ok();
        assert_eq!(world.sh_in_tree(name, "cat README.md"), "old");
    }
}

#[test]
fn a_home_inside_the_source_is_never_copied() {
    let mut world = World::new();
    world.configure(&format!("[trees]\nroot = {:?}", world.path("trees")));
    world.sh("echo state | tee .worktreeinclude >> .gitignore; git commit -qam ignore
              mkdir -p state/withy; touch state/other; cp ../home/config.toml state/withy");
    let home = world.path("app/state/withy").display().to_string();
    world.environment.push(("WITHY_HOME".into(), home));
    let tree = world.tree("work", "");
    assert_eq!(world.sh_in(tree, "ls state"), "other");
}

#[test]
fn slow_a_queued_job_gets_the_files_of_its_launch() {
    let world = World::with_gates();
    world.configure("[jobs]\nlimit = 1");
    world.sh(
        "git switch -qc old; git rm -q .gitignore; echo theirs > .env; git add .; git commit -qm old
         git switch -q -; printf '%s\\n' .env keys deps gone > .worktreeinclude
         cat .worktreeinclude >> .gitignore; git add .; git commit -qm include
         mkdir -p keys/inner deps gone; echo mine > .env; echo key > keys/inner/key
         chmod 640 keys/inner/key; ln -s inner/key keys/link; truncate -s 5M deps/big gone/big",
    );
    world.convoy("--name first", "hold first");
    world.held_at("first");
    let script = "echo $(cat .env keys/link; stat -c %a keys/inner/key; ls deps)";
    let convoy = world.convoy("--name late --attempts 3", script);
    world.sh("withy stop late-3; git switch -q old; rm -r keys gone; touch deps/new");
    world.open_gate("first");

    let ended = world.withy("wait late-1 late-2 --json").ok();
    assert_eq!(ended.column("/job/answer"), "mine key 640 big new mine key 640 big new");
    world.withy("show late-1").ok().says("gone: it has left the source since the launch");
    world.withy("logs late-1").ok().says("deps changed in the source while the job was queued");
    world.withy(&format!("wait {convoy}")).exits(1);
    assert_eq!(world.sh("find $WITHY_HOME -name 'included.*'"), "");
}

#[test]
fn a_queued_job_gets_no_files_that_were_included_after_its_launch() {
    let world = World::with_gates();
    world.configure("[jobs]\nlimit = 1");
    world.convoy("--name first", "hold first");
    world.held_at("first");
    world.convoy("--name late", "test ! -e .env");
    world.sh("echo .env > .worktreeinclude; echo mine > .env");
    world.open_gate("first");
    world.withy("wait late").ok();
    world.job("later", "", "test -e .env").ok();
}

#[test]
fn a_copy_keeps_its_holes() {
    let world = including("disk", "disk\n");
    world.sh("echo start > disk; truncate -s 64M disk; echo middle >> disk; truncate -s 128M disk");
    world.tree("work", "cmp disk $WORLD/app/disk; test $(du -k disk | cut -f1) -lt 1024");
}
