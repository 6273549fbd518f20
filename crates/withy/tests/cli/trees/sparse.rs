//! `--sparse`: a tree with only some directories.

use crate::world::World;

const FILES: &str = "find . -name .git -prune -o -type f -print | LC_ALL=C sort";

#[test]
fn it_has_the_files_that_git_would_give_it_whatever_their_names() {
    let world = World::new();
    let odd = r"'a [b]*' 'é/mid dle' '!#' 'back\slash' 'é/why?'";
    world.sh(&format!(
        "for folder in {odd} 'a b' é é/mid é/whys; do mkdir -p \"$folder/in\"; touch \"$folder/f\" \"$folder/in/f\"; done
         git add .; git commit -qm odd; git clone -q . ../oracle
         git -C ../oracle sparse-checkout set --cone --skip-checks {odd}"
    ));
    let config = world.read("app/.git/config");
    let tree = world.sh(&format!(
        "args=(); for f in {odd}; do args+=(--sparse \"$f\"); done; withy new work \"${{args[@]}}\""
    ));
    assert_eq!(world.sh_in(tree, FILES), world.sh_in("oracle", FILES));
    assert_eq!(world.states("work"), "ready unchanged");
    assert_eq!(world.read("app/.git/config"), config);
    for directory in ["none", "README.md", ".."] {
        world.changes_nothing(&format!("new --sparse {directory}"), 2).says("no directory");
    }
}

#[test]
fn what_it_lacks_is_not_deleted_by_a_checkpoint_an_apply_or_a_restore() {
    for setting in ["false", "true"] {
        let world = World::new();
        world.sh(&format!(
            "mkdir docs; echo 1 > docs/page; git add .; git commit -qm docs
             git config extensions.worktreeConfig {setting}"
        ));
        world.sh("cd docs; withy run --name work --sparse ./ -- sh -c 'echo 2 > page; mkdir ../new; touch ../new/file'");
        world.withy("diff work").ok().says("+2").never_says("lib.txt");
        let tree = world.tree_path("work");
        assert!(!tree.join("src").exists());
        let before = world.describe_tree(&tree);
        world.sh("withy rm work; withy restore work");
        assert_eq!(world.describe_tree(&tree), before);
        world.withy("apply work").ok();
        assert_eq!(world.source_status(), " M docs/page,?? new/file");
    }
}

#[test]
fn a_sparse_source_gives_a_tree_that_is_as_sparse() {
    let world = World::new();
    world.sh("mkdir docs; echo 1 > docs/page; git add .; git commit -qm docs; git sparse-checkout set docs");
    assert_eq!(world.sh_in(world.tree("same", ""), FILES), world.sh(FILES));
    world.withy("new other --sparse src").ok();
    assert_eq!(
        world.sh_in_tree("other", "ls | xargs; git sparse-checkout list"),
        "README.md src\nsrc"
    );
}
