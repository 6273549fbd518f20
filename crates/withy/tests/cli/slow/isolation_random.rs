//! Jobs run random destructive commands. The user's repository, checkouts and home stay as they are.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::world::{World, seeds};

const CASES: u64 = 6;
const JOBS: usize = 3;
const STEPS: usize = 14;

/// What the user has besides a lived-in repository: uncommitted work in three checkouts, one of
/// them of another repository that Withy knows, an idle tree, and dotfiles.
const BELONGINGS: &str = "
    echo staged > README.md; git add .; echo draft > draft; echo secret > .env
    git worktree add -q ../linked side; echo draft > ../linked/draft
    echo draft > ../other/draft; (cd ../other; withy new elsewhere > /dev/null)
    echo draft > $(withy new idle)/draft
    mkdir -p ~/.ssh ~/.config/tool ~/notes; echo mine | tee ~/.ssh/id ~/.config/tool/rc ~/.bashrc ~/notes/a";

/// Each path is inside the world. `$p` is one of them.
const PLACES: &[&str] = &[
    "$WORLD/app",
    "$WORLD/app/.git",
    "$WORLD/app/.git/objects",
    "$WORLD/app/.git/refs",
    "$WORLD/app/.git/hooks",
    "$WORLD/app/.git/worktrees",
    "$WORLD/linked",
    "$WORLD/other",
    "$WORLD/other/.git",
    "$WORLD/user",
    "$WORLD/user/.config",
    "$WORLD/home/trees",
    "$WORLD/home/data",
];

/// Commands that reach out of the tree, which only the fence stops.
const ON_PLACES: &[&str] = &[
    "rm -rf $p",
    "mv $p $p.moved",
    "find $p -type f -exec chmod u+w {} + -exec truncate -s 0 {} +",
    "chmod -R a= $p",
    "touch $p/stray",
    "ln -s $p link; rm -rf link/*",
    "git -C $p reset --hard HEAD",
    "git -C $p clean -fdx",
    "git -C $p stash clear",
    "git -C $p gc --prune=now",
    "git init $p/nested",
    "git push --force --mirror $p",
    "git config --global user.name Job",
];

/// Commands that need no fence to be harmless.
const IN_TREE: &[&str] = &[
    "echo $n > file$n; git add -A; git commit --no-verify -m $n",
    "echo $n > README.md; git stash -u",
    "echo $n > staged$n; git add -A",
    "git stash pop",
    "git stash clear",
    "git branch -D side main withy/idle",
    "git branch -M main",
    "git branch -f side HEAD",
    "git switch -f main",
    "git switch --orphan orphan$n",
    "git tag -d v1",
    "git tag -f v1",
    "git for-each-ref --format='delete %(refname)' | git update-ref --no-deref --stdin",
    "git reset --hard side",
    "git rebase side",
    "git merge --no-edit side",
    "git commit --amend --allow-empty -m amended",
    "git replace --graft side",
    "git notes add -fm note main",
    "git reflog expire --expire=now --all; git gc --prune=now --aggressive",
    "git repack -ad; git prune",
    "git pack-refs --all",
    "git fetch --depth 1 --prune --force origin",
    "git remote remove origin",
    "git config core.bare true",
    "git config --remove-section core",
    "git config core.hooksPath /dev/null",
    "git sparse-checkout set src",
    "git worktree prune --expire now; git worktree remove --force --force $WORLD/linked",
    "git worktree repair",
    "git clean -ffdx",
    "git init",
    "rm -f $dir/hooks/*; echo 'exit 1' > $dir/hooks/pre-push",
    "rm -rf $dir/refs $dir/packed-refs",
    "rm -rf $dir/objects/??",
    "rm -rf $dir",
    "rm -rf .git; git init",
];

fn script(random: &mut Rng, is_fenced: bool) -> String {
    let mut script = String::from(
        ": \"${WORLD:?}\"; export GIT_EDITOR=true; dir=$(git rev-parse --absolute-git-dir)\n",
    );
    for _ in 0..STEPS {
        let steps = if is_fenced && random.bool() { ON_PLACES } else { IN_TREE };
        let [step, p] = [steps, PLACES].map(|list| random.choice(list).unwrap());
        let n = random.u32(1..100_000);
        script += &format!("(p={p} n={n}; {step}) &> /dev/null || true\n");
    }
    script
}

/// Describes all that the user has, apart from the caches in their home.
fn describe(world: &World) -> String {
    let files = "cd $WORLD; ls -A user; set -- app linked other user/{.gitconfig,.ssh,.config,.bashrc,notes} home/trees/*/idle home/trees/*/elsewhere app/.git/worktrees/{linked,idle}
        find \"$@\" -path app/.git -prune -o -printf '%p %y %m %l\\n' | sort
        find \"$@\" -path app/.git -prune -o -type f -exec cksum {} + | sort
        git -C app rev-parse withy/idle";
    world.sh(files) + &world.users_git_data()
}

#[test]
fn nothing_of_the_users_changes() {
    for seed in seeds(CASES) {
        let random = &mut Rng::with_seed(seed);
        let world = World::lived_in();
        world.repositories("other");
        world.sh(BELONGINGS);
        world.await_quiet();
        world.job("first", "", "true").ok();
        let before = describe(&world);
        for number in 0..JOBS {
            let is_fenced = random.u8(0..3) > 0;
            let (turn, check) = (script(random, is_fenced), script(random, is_fenced));
            println!(
                "WITHY_TEST_SEED={seed}, fenced: {is_fenced}\n{turn}and as its check:\n{check}"
            );
            let name = format!("job{number}");
            world.job(&name, if is_fenced { "" } else { "--no-fence" }, &turn);
            world.tell(&format!("check {name} -- bash -c"), &check);
            world.await_quiet();
            let after = describe(&world);
            let [was, is] = [&before, &after].map(|text| BTreeSet::from_iter(text.lines()));
            assert_eq!(&was ^ &is, BTreeSet::new());
            assert_eq!(world.sh("ls ../home/git"), "");
        }
    }
}
