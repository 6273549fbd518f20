//! Every fast path gives the tree that plain git gives, whatever has changed since it was prepared.

use fastrand::Rng;

use crate::trees::spares::DEPENDENCIES;
use crate::world::{World, on_file_system, seeds};

const CASES: u64 = 8;
const PATHS: &[&str] =
    &["a", "a/b", "a/b/c", "src", "src/lib.txt", "src/$'\\xff'", "-x", "$'n\\nl'"];

/// In these, `$p` and `$q` are paths, and `$n` is a number. Many will fail.
const EDITS: &[&str] = &[
    r#"rm -rf "$p"; seq $n > "$p""#,
    r#"printf '$Id$ %s\r\n\n' $n >> "$p""#,
    r#"rm -rf "$p"; : > "$p""#,
    r#"rm -rf "$p"; ln -s "$q" "$p""#,
    r#"rm -rf "$p""#,
    r#"mv "$p" "$q""#,
    r#"chmod +x "$p""#,
    r#"echo $n > node_modules/a/$((n % 70))"#,
    r#"rm -r node_modules/b; seq $n > node_modules/b"#,
    r#"chmod 700 node_modules/a node_modules/a/1"#,
];
/// After these, writing only the files that differ would give wrong bytes or modes.
const TRAPS: &[&str] = &[
    "echo '* text eol=crlf' > .gitattributes",
    "echo '* ident' > src/.gitattributes",
    "rm .gitattributes",
    "echo '* eol=crlf' > .git/info/attributes",
    "git config core.autocrlf true",
    "git config core.symlinks false",
    "git config index.version 4",
    "git config core.splitIndex true",
    "git config core.untrackedCache true",
    "echo 'umask 027' > ../umask",
    "git add -f node_modules/a/1",
    "echo .env > .worktreeinclude",
];

/// All files with their modes and bytes, and what git makes of them.
const LOOK: &str = r"
    find . -path ./.git -prune -o -printf '%p %y %m %l\n' | sort
    find . -path ./.git -prune -o -type f -exec cksum {} + | sort
    git ls-files --stage -v; git rev-parse HEAD; git status --short --ignored 2>&1";

/// The oracle for a tree: git's own checkout, and `cp`.
const PLAIN: &str = r#"
    git worktree add -q --detach ../plain
    git ls-files -z --others --ignored --exclude-from=.worktreeinclude | xargs -0 cp -a --parents -t ../plain"#;

fn commit(random: &mut Rng, with_trap: bool) -> String {
    let mut steps: Vec<_> =
        (0..random.usize(..6)).map(|_| *random.choice(EDITS).unwrap()).collect();
    steps.extend(with_trap.then(|| random.choice(TRAPS).unwrap()));
    let mut script = String::new();
    for step in steps {
        let ([p, q], n) =
            ([PATHS; 2].map(|paths| random.choice(paths).unwrap()), random.u32(1..999));
        script += &format!(
            "(p=./{p} q=./{q} n={n}; mkdir -p \"${{p%/*}}\"; {step}) &> /dev/null || true\n"
        );
    }
    script + "git add -A; git commit -q --allow-empty -m step"
}

fn compare_with_plain_git(trees_per_case: usize) {
    let mut ready_made = 0;
    for seed in seeds(CASES) {
        let random = &mut Rng::with_seed(seed);
        let traps = [random.bool(), seed % 2 == 1];
        let [before, after] = traps.map(|with_trap| commit(random, with_trap));
        println!("WITHY_TEST_SEED={seed}\n{before}\nwarm\n{after}");
        let world = World::new();
        world.write("umask", "");
        world.sh(&format!(
            "seq 9 | split -l 1 - kept-; {DEPENDENCIES}\n{before}\n. ../umask; withy warm\n{after}"
        ));
        let _no_chores = world.block_chores();
        world.sh(&format!(". ../umask; {PLAIN}"));
        let plain = world.sh_in("plain", LOOK);

        for name in (0..trees_per_case).map(|number| format!("t{number}")) {
            let path = world.sh(&format!("touch ../started; . ../umask; withy new {name}"));
            ready_made +=
                usize::from(world.sh_in(&path, "find kept-aa -newer $WORLD/started").is_empty());
            assert_eq!(world.sh_in(&path, LOOK), plain);
            // An edit that keeps the size, made at once, shows.
            assert_eq!(
                world.sh_in(&path, "printf X 1<> kept-ab; git status --short kept-ab"),
                " M kept-ab"
            );
        }

        // With no spare left, or an unfit one, the restore takes the next fastest way.
        let path = world.tree_path("t0");
        let portrait = world.describe_tree(&path);
        world.sh(". ../umask; withy rm t0; withy gc --yes; withy warm; withy restore t0");
        assert_eq!(world.describe_tree(&path), portrait);
    }
    assert!(
        2 * ready_made >= trees_per_case * seeds(CASES).len(),
        "only {ready_made} were ready-made"
    );
}

#[test]
fn a_spare_gives_what_plain_git_gives() {
    compare_with_plain_git(1);
}

#[test]
fn a_clone_gives_what_plain_git_gives_as_root() {
    on_file_system("xfs", || compare_with_plain_git(2));
}

#[test]
fn a_subvolume_snapshot_gives_what_plain_git_gives_as_root() {
    on_file_system("btrfs", || compare_with_plain_git(2));
}
