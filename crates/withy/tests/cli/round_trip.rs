//! Removing a tree, and bringing it back exactly.

use crate::world::World;

#[test]
fn staged_unstaged_and_ignored_work_comes_back() {
    let world = World::new();
    let path = world.tree(
        "work",
        "echo staged > README.md; git add .; echo unstaged > README.md; echo secret > .env
         git commit -q --allow-empty --only -m abandoned; git reset -q --soft HEAD~",
    );
    let before = world.portrait(&path);
    world.withy("rm work").ok().says("Restorable until");
    world.collect_garbage();
    assert_eq!(world.sh("ls -A ../home/trees/*"), "");
    world.withy("restore work").ok();
    assert_eq!(world.portrait(&path), before);
    world.sh("git fsck --no-dangling");
}
