//! Submodules, which a tree gets from its source.

use crate::world::World;

/// `app` has the submodule `deps/lib`, which has `inner`. Their remotes are in `away`, out of reach.
fn with_submodules() -> World {
    let world = World::new();
    world.sh("for name in inner lib; do
                  git init -q ../$name; (cd ../$name; echo $name > file; echo '*.log' > .gitignore; git add .; git commit -qm $name)
              done
              (cd ../lib; git submodule -q add $WORLD/inner inner; git commit -qm inner)
              git submodule -q add $WORLD/lib deps/lib; git commit -qm lib
              git submodule -q update --init --recursive; mkdir ../away; mv ../lib ../inner ../away");
    world
}

const FILES: &str = "cat deps/lib/file deps/lib/inner/file | xargs";
const STATUS: &str = "git submodule status --recursive | cut -d'(' -f1; git status --short";

#[test]
fn they_are_initialised_without_their_remotes() {
    let world = with_submodules();
    let config = world.read("app/.git/config");
    let tree = world.tree("work", "");
    assert_eq!(world.sh_in(&tree, FILES), "lib inner");
    assert_eq!(world.sh_in(&tree, STATUS), world.sh(STATUS));
    let remotes = "git submodule foreach --recursive 'git remote -v; git branch -r'";
    assert_eq!(world.sh_in(&tree, remotes), world.sh(remotes));
    world.sh_in(&tree, "git submodule update --init --recursive");
    assert_eq!(world.states("work"), "ready unchanged");
    assert_eq!((world.read("app/.git/config"), world.source_status()), (config, String::new()));
}

#[test]
fn slow_work_in_them_survives_removal_and_a_fork_has_its_own() {
    let world = with_submodules();
    let tree =
        world.tree("work", "cd deps/lib/inner; echo mine > file; git commit -qam mine; touch new");
    let before = world.sh_in(&tree, STATUS);
    world.withy("rm work").ok();
    world.collect_garbage();
    world.sh("withy restore work --as fork");
    world.sh_in_tree("fork", "cd deps/lib/inner; git add new; git commit -qm fork");
    world.withy("restore work").ok();
    assert_eq!(world.sh_in(&tree, STATUS), before);
    assert_eq!(
        (world.sh_in(&tree, FILES), world.sh(FILES)),
        ("lib mine".into(), "lib inner".into())
    );
}

#[test]
fn one_whose_commit_the_source_lacks_stays_empty_with_a_warning() {
    let world = with_submodules();
    world.sh("git -C ../away/lib commit -q --allow-empty -m newer
              git update-index --cacheinfo 160000,$(git -C ../away/lib rev-parse HEAD),deps/lib
              git commit -qm newer");
    world.withy("new work").ok().says("the submodule deps/lib is empty");
    world.sh("mv ../away/* ..");
    world.sh_in_tree("work", "git submodule -q update --init --recursive");
    assert_eq!(world.sh_in_tree("work", FILES), "lib inner");
}

#[test]
fn a_shallow_one_with_lfs_files_comes_from_the_source_too() {
    let world = World::new();
    world.sh("git lfs install; git init -q ../lib; cd ../lib; git lfs track '*.bin'
              for n in 1 2 3; do echo $n > a.bin; git add .; git commit -qm $n; done
              cd ../app; git submodule -q add --depth 1 file://$WORLD/lib lib; git commit -qm lib
              cd ../lib; echo 4 > a.bin; git commit -qam 4
              cd ../app/lib; git fetch -q --depth 1; git reset -q --hard origin/main; rm -rf $WORLD/lib");
    assert_eq!(world.sh_in(world.tree("work", ""), "cat lib/a.bin; git status --short"), "3");
}

#[test]
fn a_partial_clone_of_one_can_still_fetch_what_it_lacks() {
    let world = World::new();
    world.sh("git init -q ../lib; cd ../lib; git config uploadpack.allowFilter true
              for n in 1 2 3; do echo $n > file; git add .; git commit -qm $n; done
              cd ../app; git clone -q --filter=blob:none file://$WORLD/lib
              git submodule -q add file://$WORLD/lib lib
              git update-index --cacheinfo 160000,$(git -C lib rev-parse HEAD^),lib; git commit -qm lib");
    let tree = world.tree("work", "");
    assert_eq!(world.sh_in(tree, "cd lib; git gc -q; cat file; git show HEAD^:file"), "2\n1");
}

#[test]
fn a_bare_source_has_none_to_give_and_says_so() {
    let world = with_submodules();
    world.sh("git clone -q --bare . ../bare.git");
    let new = world.run(world.withy_command("new work").current_dir(world.path("bare.git")));
    new.ok().says("the submodule deps/lib is empty");
    assert_eq!(world.states("work"), "ready unchanged");
}

#[test]
fn a_tree_can_be_the_source_and_a_job_lands_beside_them() {
    let world = with_submodules();
    let tree =
        world.tree("first", "withy run --name second -- sh -c 'cat deps/lib/inner/file > got'");
    world.withy("apply second --commit").ok();
    assert_eq!(world.sh_in(tree, "cat got; git status --short"), "inner");
}

#[test]
fn slow_close_takes_them_only_while_they_hold_no_work() {
    let world = with_submodules();
    world.sh("git init -q --bare ../origin; git remote add origin ../origin");
    let cases = [
        "touch ignored.log",
        "git update-index --assume-unchanged file; echo x > file",
        "echo x > file; git stash -q",
        "git commit -q --allow-empty -m left; git checkout -q HEAD^",
        "git init -q nested.log",
    ];
    for (number, script) in cases.into_iter().enumerate() {
        world.tree(&format!("t{number}"), &format!("cd deps/lib/inner; {script}"));
    }
    world.tree("work", "echo new > README.md; git commit -qam new");
    world.configure("[close]\nenabled = true\n");
    for number in 0..cases.len() {
        world.withy(&format!("close t{number} --yes")).exits(3).says("deps/lib/inner");
    }
    let late = || drop(world.sh_in_tree("work", "echo late > deps/lib/file"));
    world.interleave("close work --yes", "close.published", late).finish().exits(1).says("changed");
    world.sh_in_tree("work", "git -C deps/lib checkout -q file");
    world.withy("close work --yes").ok();
    world.withy("restore work").ok();
    assert_eq!(world.sh_in_tree("work", FILES), "lib inner");
}
