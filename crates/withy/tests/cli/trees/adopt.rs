//! `withy adopt`.

use crate::world::World;

#[test]
fn an_adopted_worktree_is_removed_and_comes_back_exactly() {
    let world = World::new();
    world.sh("git worktree add -q -b feature/x '../My Work'; git commit -q --allow-empty -m later");
    world.sh_in(
        "My Work",
        "echo done > done; echo same > same; git add .; git commit -qm done
         echo staged > staged; git add staged; echo secret > .env
         git update-index --assume-unchanged README.md; touch -r README.md ../then
         echo odd > README.md; touch -r ../then README.md; chmod 755 ..",
    );
    let status = world.sh_in("My Work", "git status --short --branch");
    let entry = world.withy("adopt '../My Work' --json").ok().json();
    assert_eq!(world.sh_in("My Work", "git status --short --branch"), status);
    assert_eq!([&entry["name"], &entry["branch"]], ["my-work", "feature/x"]);
    assert_eq!(entry["repo"], world.path("app").to_str().unwrap());
    assert_eq!(entry["base"], world.sh("git rev-parse HEAD~"));
    world.withy("diff my-work --stat").ok().says("done").says("staged").says("README.md");
    world.withy("doctor").ok();

    world.sh_in("My Work", "echo DONE > done");
    let portrait = world.describe_tree(&world.path("My Work"));
    let removed = world.withy("discard my-work --json").ok().json();
    // `done`, `staged`, `.env` and `README.md`; git has the others.
    assert_eq!(removed[0]["removal"]["saved_files"], 4);
    world.collect_garbage();
    assert_eq!(world.sh("ls -A .. | grep -c -e Work -e trash || true"), "0");
    world.withy("restore my-work").ok();
    assert_eq!(world.describe_tree(&world.path("My Work")), portrait);
    assert_eq!(world.sh("stat -c %a .."), "755");
    world.withy("apply my-work").ok();
    assert_eq!(world.read("app/done"), "DONE\n");
}

#[test]
fn the_fence_closes_an_adopted_tree_and_not_the_directory_around_it() {
    let world = World::new();
    world.sh("git worktree add -q --detach ~/side; withy adopt ~/side");
    world.job("job", "", "touch $WORLD/cache; ! touch ~/side/file").ok();
}

#[test]
fn in_a_bare_layout_work_lands_where_the_user_is() {
    let world = World::new();
    world.sh("git branch -m trunk; git clone -q --bare . ../bare.git; cd ../bare.git
              git worktree add -q ../trunk trunk; git worktree add -q ../side");
    world.withy("adopt ../trunk").exits(3).says("main branch");
    world.sh_in("trunk", "withy adopt ../side; echo new > ../side/new; withy apply side");
    assert_eq!(world.read("trunk/new"), "new\n");
}

#[test]
fn what_is_not_a_free_linked_worktree_is_refused_and_untouched() {
    let world = World::new();
    world.tree("own", "git worktree add -q guest; ln -s $PWD $WORLD/own");
    world.sh("git worktree add -q ../free; cp -a ../free ../copy
              git worktree add -q --lock --reason 'on a stick' ../locked
              git init -q --separate-git-dir ../apart.git ../apart; git clone -q --bare . ../bare
              git worktree add -q -b master ../old-trunk
              git worktree add -q ../outer; git worktree add -q ../outer/inner
              git worktree add -q ../theirs; mkdir ../other; cp ../home/config.toml ../other
              WITHY_HOME=$WORLD/other withy adopt ../theirs");
    let state = || {
        world.sh("find .git/worktrees -maxdepth 2 | sort; git for-each-ref; withy ls --all | wc -l")
    };
    let before = state();
    for (args, code, why) in [
        (".", 3, "not a linked worktree"),
        ("../apart", 3, "not a linked worktree"),
        ("../bare", 3, "not a linked worktree"),
        ("../old-trunk", 3, "main branch"),
        ("../free/src", 2, "only a part of"),
        ("../user", 2, "not in a git repository"),
        ("../nowhere", 2, "not a directory"),
        ("../copy", 3, "git knows this worktree as"),
        ("../locked", 3, "on a stick"),
        ("../own", 3, "it is the tree own"),
        ("../own/guest", 3, "inside the tree own"),
        ("../outer", 3, "holds the worktree"),
        ("../theirs", 3, "adopted it before"),
        ("../free --name own", 3, "has a tree own"),
        ("../free --base nothing", 2, "names no commit"),
    ] {
        world.withy(&format!("adopt {args}")).exits(code).says(why);
    }
    assert_eq!(state(), before);
    world.job("job", "", "withy adopt $WORLD/free").exits(1);
    world.withy("logs job").says("a job cannot adopt");
}
