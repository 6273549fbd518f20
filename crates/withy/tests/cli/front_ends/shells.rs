//! `withy cd` and completions, in the real shells.

use crate::world::World;

/// A shell must take all of this as it is.
const ODD: &str = "it's a $(touch pwned) `touch pwned` [*] ä\nline";

fn with_odd_trees() -> World {
    let world = World::new();
    world.configure(&format!("[trees]\nroot = {:?}", world.path(ODD)));
    world.tree("fix-login", "");
    world
}

/// What a Tab at the end of `line` offers.
fn offers(world: &World, line: &str) -> String {
    let (before, current) = line.rsplit_once(' ').unwrap_or(("", line));
    let run = world.withy(&format!("__complete --current={current} -- {before}")).ok();
    assert_eq!(run.stderr, "");
    let words = run.stdout.lines().map(|line| line.split('\t').next().unwrap());
    words.collect::<Vec<_>>().join(" ")
}

/// Has `shell`, which `init` sets up and which calls the last exit code `status`, use the function.
fn assert_changes_directory(world: &World, shell: &str, init: &str, status: &str) {
    let script = format!(
        "{init}; withy cd fix-login; sh -c pwd; withy cd nowhere; echo {status}
         withy exec -- printf '%s|' 'a b' '' '-x'; withy exec -- sh -c 'exit 7'; echo {status}
         withy cd --source; sh -c pwd; withy cd --help"
    );
    let run = world.run(world.command(shell).arg("-c").arg(script)).ok();
    let (tree, source) = (world.tree_path("fix-login"), world.path("app"));
    let expected = format!("{}\n2\na b||-x|7\n{}\nChange to", tree.display(), source.display());
    assert!(run.stdout.starts_with(&expected), "{run}");
    run.says("there is no tree or job called `nowhere`");
    assert_eq!(world.sh("find .. -name pwned"), "");
}

/// Presses Tab in `shell`, on a terminal, after `init`.
fn assert_completes(shell: &str, init: &str) {
    let world = with_odd_trees();
    world.sh("git branch 'topic$(touch${IFS}pwned)'; mkdir 'some folder'; echo text > task.txt");
    let mut terminal = world.on_terminal(shell);
    terminal.type_keys(&format!("{init}; expr 40 + 2001\n"));
    terminal.await_output("2041");
    for (keys, answer) in [
        ("withy exe\tfix-l\t-- printenv WITHY_WORKTREE_PATH", "line/app-"),
        ("withy new one --bas\ttop\t", "made one"),
        ("withy new two --base=mai\t", "made two"),
        ("withy group add all som\t", "Added 1 repository"),
        ("withy run --agent nobody --task-file tas\t", "no agent `nobody`"),
    ] {
        terminal.type_keys(&format!("{keys}\n"));
        terminal.await_output(answer);
    }
    terminal.type_keys("exit 0\n");
    terminal.finish().ok();
    assert_eq!(world.sh("find .. -name pwned"), "");
}

#[test]
fn bash() {
    let init = r#"set -u; eval "$(withy shell-init bash)""#;
    assert_changes_directory(&with_odd_trees(), "bash", init, "$?");
    assert_completes("bash --norc", init);
}

#[test]
fn zsh() {
    assert_changes_directory(&with_odd_trees(), "zsh", r#"eval "$(withy shell-init zsh)""#, "$?");
    let compinit = "autoload compinit; compinit -u -D";
    assert_completes("zsh -f", &format!(r#"{compinit}; eval "$(withy shell-init zsh)""#));
    // As a package installs it.
    assert_completes("zsh -f", &format!("withy completions zsh > ~/_withy; fpath+=~; {compinit}"));
}

#[test]
fn fish() {
    let init = "withy shell-init fish | source";
    assert_changes_directory(&with_odd_trees(), "fish", init, "$status");
    // Without that directory, its first start reads every man page in the background.
    assert_completes("mkdir -p ~/.local/share/fish/generated_completions; exec fish", init);
}

#[test]
#[ignore = "needs pwsh"]
fn powershell() {
    let mut world = with_odd_trees();
    world.use_pinned("pwsh");
    let offline = [("POWERSHELL_TELEMETRY_OPTOUT", "1"), ("POWERSHELL_UPDATECHECK", "Off")];
    world.environment.extend(offline.map(|(name, value)| (name.into(), value.into())));
    let init = "withy shell-init powershell | Out-String | Invoke-Expression";
    assert_changes_directory(&world, "pwsh", init, "$LASTEXITCODE");

    world.sh("git branch 'topic$(x)'");
    let script = format!(
        "{init}; 'withy exe', 'withy cd fi', 'withy new --base top', 'withy new --base=mai' |
         % {{ (TabExpansion2 $_ $_.Length).CompletionMatches.CompletionText }}"
    );
    let run = world.run(world.command("pwsh").arg("-c").arg(script)).ok();
    assert_eq!(run.stdout, "exec\nfix-login\n'topic$(x)'\n--base=main\n");
}

#[test]
fn cd_without_the_function_says_how_to_get_it() {
    with_odd_trees().withy("cd fix-login").exits(2).says("shell-init");
}

#[test]
fn each_place_is_offered_what_fits_it() {
    let world = World::new();
    world.sh("withy run --name job -- true; withy new gone; withy rm gone; withy new kept
              withy hold kept; withy group add services .; withy template add tidy 'Tidy up'
              withy config set hosts.lab.ssh lab.invalid");
    let id = world.entry("kept")["id"].as_str().unwrap().to_owned();
    for (line, expected) in [
        ("cd ", "words kept job"),
        ("rm kept j", "words job"),
        ("logs ", "words job"),
        ("stop ", "words"),
        ("restore g", "words gone"),
        ("release ", "words kept"),
        (&format!("--json show {}", &id[..7]), &format!("words {id}")),
        ("new ", "words"),
        ("snap", "words snapshot snapshots"),
        ("__", "words"),
        ("rm --dr", "words --dry-run --drop-ignored"),
        ("run --access ", "words read write full"),
        ("run --agent=cl", "words --agent=claude"),
        ("run --host ", "words lab"),
        ("run --group ", "words services"),
        ("run --template ", "words tidy"),
        ("config set jobs.l", "words jobs.limit"),
        ("adopt ", "folders"),
        ("run --attach ", "files"),
        ("exec kept -- ", "programs"),
    ] {
        assert_eq!(offers(&world, line), expected, "for `{line}`");
    }
}

#[test]
fn of_many_names_the_newest_are_offered_and_none_is_ruled_out() {
    let world = World::new();
    world.tree("an-old-one", "");
    let copies = "
        WITH RECURSIVE number(n) AS (SELECT 100 UNION ALL SELECT n + 1 FROM number WHERE n < 399)
        INSERT INTO trees (id, name, repo, source, path, base, state, for_job, held, carried,
                           no_setup, created_at, used_at)
        SELECT printf('%08d', n), 'fix-' || n, repo, source, path, base, 'removed', 0, 0, 0, 0, 0, 0
        FROM number, trees";
    rusqlite::Connection::open(world.path("home/withy.db")).unwrap().execute(copies, []).unwrap();
    let newest: String = (200..400).rev().map(|n| format!(" fix-{n}")).collect();
    assert_eq!(offers(&world, "restore "), format!("words{newest} an-old-one"));
    assert_eq!(offers(&world, "restore fix-100"), "words fix-100");
}

#[test]
fn a_tab_makes_no_home_and_never_complains() {
    let world = World::new();
    world.sh("rm -r ../home");
    assert_eq!(offers(&world, "cd "), "words");
    assert!(!world.path("home").exists());
    world.write("home/config.toml", "wrong");
    world.write("home/withy.db", "not a database\n".repeat(100));
    assert_eq!(offers(&world, "cd "), "words");
    assert_eq!(offers(&world, "run --agent "), "words");
    world.withy("shell-init bash").ok();
}
