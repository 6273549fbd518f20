//! The round trip of trees that random file and git operations have left.
//!
//! A failure prints its seed and its script. `WITHY_TEST_SEED=N` replays that one, and
//! `WITHY_TEST_CASES=N` tries more.

use std::env;

use fastrand::Rng;

use crate::world::World;

const CASES: u64 = 6;
const STEPS: usize = 40;

/// Few enough for the operations to meet each other.
const FOLDERS: &[&str] = &[".", ".", "src", "src/deep", "d", "x.log", "$'n\\nl'", "far"];
const NAMES: &[&str] =
    &["README.md", "lib.txt", "a", "d", ".env", "a.log", "-x", "$'\\xff'", "'s p'", "link"];

/// In these, `$d` is a folder, `$p` and `$q` are paths, and `$n` is a number. Many will fail.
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

/// The seeds to try: the one that was asked for, or else `cases` new ones.
pub(crate) fn seeds(cases: u64) -> Vec<u64> {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    match number("WITHY_TEST_SEED") {
        Some(seed) => vec![seed],
        None => {
            (0..number("WITHY_TEST_CASES").unwrap_or(cases)).map(|_| fastrand::u64(..)).collect()
        }
    }
}

fn script(random: &mut Rng) -> String {
    let mut script = String::from("export GIT_EDITOR=true\n");
    for _ in 0..random.usize(1..STEPS) {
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
        let (first, second) = (script(random), script(random));
        println!("WITHY_TEST_SEED={seed}\n{first}{command}, restore, snapshot\n{second}");
        let world = World::new();
        world.sh(SOURCE);
        let path = world.round_trip_by(command, &first, "");

        // The restored tree has a birth record of its own, on which the next snapshot relies.
        world.sh_in(&path, &second);
        let before = world.portrait(&path);
        let snapshot = world.withy("snapshot work").ok().stdout;
        world.sh_in(&path, "chmod -R u+rwX .; rm -rf -- * .env; git read-tree --empty");
        world.withy(&format!("restore work --snapshot {snapshot}")).ok();
        world.assert_portrait(&path, &before);
        world.await_quiet();
        world.assert_no_leftovers();
    }
}
