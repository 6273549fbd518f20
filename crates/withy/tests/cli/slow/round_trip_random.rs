//! The round trip of trees that random file and git operations have left.

use fastrand::Rng;

use crate::world::{World, seeds};

const CASES: u64 = 6;
const STEPS: usize = 40;

/// Few enough for the operations to meet each other.
const FOLDERS: &[&str] = &[".", ".", "src", "src/deep", "d", "x.log", "$'n\\nl'", "far"];
const NAMES: &[&str] =
    &["README.md", "lib.txt", "a", "d", ".env", "a.log", "-x", "$'\\xff'", "'s p'", "link"];

/// In these, `$d` is a directory, `$p` and `$q` are paths, and `$n` is a number. Many will fail.
const FILE_STEPS: &[&str] = &[
    r#"echo $n > "$p""#,
    r#"echo $n > "$p""#,
    r#"printf '%s\r\n\0' $n >> "$p""#,
    r#"seq $n > "$p""#,
    r#": > "$p""#,
    r#"printf X 1<> "$p"; touch -d @$n "$p""#,
    r#"rm -rf "$p""#,
    r#"mv "$p" "$q""#,
    r#"cp -a "$p" "$q""#,
    r#"ln "$p" "$q""#,
    r#"ln -sfn "${q#./}" "$p""#,
    r#"mkdir "$p""#,
    r#"mkfifo "$d/pipe""#,
    r#"chmod +x "$p""#,
    r#"chmod go= "$p""#,
    r#"chmod a-w "$p""#,
    r#"touch -c -d @$n "$p"; chmod 0 "$p""#,
    r#"touch -h -d @$n.5 "$p""#,
    r#"echo '*' > "$d/.gitignore""#,
];
const GIT_STEPS: &[&str] = &[
    r#"git add -f "$p""#,
    r#"echo $n > "$p"; git add -f "$p"; echo later >> "$p""#,
    r#"git add -N "$p""#,
    r#"git rm -r --cached "$p""#,
    r#"git update-index --assume-unchanged "$p""#,
    r#"git update-index --skip-worktree "$p""#,
    "git add -A",
    "git add -A; git commit -m $n",
    "git commit -am $n",
    "git commit --amend -m $n",
    "git commit --allow-empty -m $n; git reset --soft HEAD~",
    "git reset --hard",
    "git switch --detach",
    "git switch -c b$n",
    "git stash -u",
    "git stash pop",
    "git merge --autostash other",
    "git rebase --autostash other",
    "git cherry-pick other~ other",
    "git revert -n HEAD",
    "git bisect start HEAD main",
    "git update-ref refs/worktree/r$n $(git commit-tree -m $n HEAD^{tree})",
    "git update-index --split-index",
    "git update-index --index-version 4",
    "git sparse-checkout set src",
    r#"test "$d" != . && git init --template= "$d""#,
];

const SOURCE: &str =
    "mkdir far; echo far > far/a; ln -s README.md link; git add .; git commit -qm more
    git switch -qc other; echo other > README.md; git commit -qam one
    echo other | tee a src/lib.txt; git add .; git commit -qm two; git switch -q main";

fn script(random: &mut Rng, max_steps: usize) -> String {
    let mut script = String::from("export GIT_EDITOR=true\n");
    for _ in 0..random.usize(1..=max_steps) {
        let steps = if random.bool() { FILE_STEPS } else { GIT_STEPS };
        let [step, d, e, p, q] =
            [steps, FOLDERS, FOLDERS, NAMES, NAMES].map(|list| random.choice(list).unwrap());
        let n = random.u32(1..100_000);
        script += &format!(
            "(d={d} p=./{d}/{p} q=./{e}/{q} n={n}; mkdir -p \"$d\"; {step}) &> /dev/null || true\n"
        );
    }
    script
}

#[test]
fn random_trees_come_back_and_rewind() {
    for seed in seeds(CASES) {
        let random = &mut Rng::with_seed(seed);
        let command = random.choice(["rm", "discard"]).unwrap();
        let (first, second) = (script(random, STEPS), script(random, STEPS));
        println!("WITHY_TEST_SEED={seed}\n{first}{command}, restore, snapshot\n{second}");
        let world = World::new();
        world.sh(SOURCE);
        let path = world.round_trip_by(command, &first, "");

        // The restored tree has a stat cache of its own, on which the next snapshot relies.
        world.sh_in(&path, &second);
        let before = world.describe_tree(&path);
        let snapshot = world.withy("snapshot work").ok().stdout;
        world.sh_in(&path, "chmod -R u+rwX .; rm -rf -- * .env; git read-tree --empty");
        world.withy(&format!("restore work --snapshot {snapshot}")).ok();
        world.assert_unchanged_tree(&path, &before);
        world.await_quiet();
        world.assert_no_leftovers();
    }
}

#[test]
fn changes_are_told_as_git_sees_them() {
    let world = World::new();
    world.sh(SOURCE);
    for seed in seeds(10 * CASES) {
        let script = script(&mut Rng::with_seed(seed), 2);
        println!("WITHY_TEST_SEED={seed}\n{script}");
        let name = format!("t{seed}");
        // What cannot be read is `unknown`, which has tests of its own.
        let path = world.tree(
            &name,
            &format!("{script} chmod -R u+rwX $(find . -perm 0) 2> /dev/null || true"),
        );
        let seen_by_git =
            "git diff-index --cached main --; git status --short | grep '^.[^ ]' || true";
        let seen =
            world.sh_in(path, seen_by_git) + &world.withy(&format!("diff {name}")).ok().stdout;
        assert_eq!(
            world.entry(&name)["changes"],
            if seen.is_empty() { "unchanged" } else { "changed" },
            "{seen}"
        );
    }
}
