//! The manual's examples. A page's shell blocks run in order, as one script, with the real agents.

use std::fs;
use std::path::Path;

use crate::world::World;

/// What a page takes for granted, and how to tell that its examples did what it says.
struct Scene {
    page: &'static str,
    before: &'static str,
    /// What a reader would fill in, or do at the keyboard.
    swaps: &'static [(&'static str, &'static str)],
    after: &'static str,
}

/// These build or test Withy itself.
const BUILDS: [&str; 4] = ["cargo run ", "cargo install ", "cargo bench ", "scripts/"];

/// Each agent finds its script in the repository's instructions, so the tasks stay as printed.
const COMMON: &str = r#"
    echo 'RUN: echo done >> README.md' | tee AGENTS.md > CLAUDE.md
    git add . && git commit -qm instructions
    for tool in cargo make npm xdg-open; do ln -s /bin/true $WORLD/bin/$tool; done
    services() { for name in api web; do git clone -q . ~/src/services/$name; done; }
    group() { services; withy group add services --scan ~/src; }
    convoy() { withy ls --json | grep -o '"convoy": *"\w*' | sed '$!d; s/.*"//'; }
    fix_login() { withy run --name fix-login "Fix it"; }
    serve() {
        withy ui "$@" > $WORLD/address & trap "kill $!" EXIT
        until grep -qs token $WORLD/address; do kill -0 $!; sleep 0.05; done
        IFS=':/=' read -r _ _ _ _ PORT _ TOKEN < $WORLD/address
        rm $WORLD/address
    }
    quit() { curl -sSf "http://127.0.0.1:$PORT/?token=$TOKEN" && kill $! && trap - EXIT && wait; }
"#;

const PLAIN: Scene = Scene { page: "", before: "", swaps: &[], after: "" };
const APPLIED: &str = "grep done README.md";

const SCENES: &[Scene] = &[
    Scene {
        page: "../README",
        before: "services",
        swaps: &[("CONVOY", "$(convoy)")],
        after: "grep done README.md; grep done ~/src/services/api/README.md",
    },
    Scene {
        page: "api",
        before: "git clone -q . ~/src/app; curl() { command curl --fail-with-body \"$@\"; }",
        swaps: &[
            ("withy ui --no-open --port 7070", "serve --no-open --port 0"),
            ("7070", "$PORT"),
            ("api /events -N", "withy wait fix-login; grep -m1 ready <(api /events -N)"),
        ],
        after: "git -C ~/src/app show HEAD:README.md | grep done",
    },
    Scene { page: "approvals", after: "withy ls | grep succeeded", ..PLAIN },
    Scene { page: "checks", before: "fix_login", after: "withy ls | grep passed", ..PLAIN },
    Scene {
        page: "claude-worktrees",
        before: r#"leave='TOOL: ExitWorktree {"action":"remove","discard_changes":true}'"#,
        swaps: &[
            ("withy hook install", "echo y | script -qec 'withy hook install' /dev/null"),
            (
                "--worktree fix-login",
                r#"--worktree fix-login -p "$leave" --allowedTools ExitWorktree"#,
            ),
        ],
        after: "withy exec fix-login -- true",
    },
    Scene { page: "configuration", after: "withy config get setup.env | grep -x CI", ..PLAIN },
    Scene {
        page: "convoys",
        before: "group",
        swaps: &[("c7m2q9xd", "$(convoy)")],
        after: "withy ls | grep -c succeeded | grep -x 4",
    },
    Scene {
        page: "dashboard",
        swaps: &[("withy ui  ", "serve; quit"), ("withy ui --port 7070", "serve --port 0")],
        after: "quit",
        ..PLAIN
    },
    Scene {
        page: "direct",
        after: "withy logs merge | grep README; git diff --exit-code",
        ..PLAIN
    },
    Scene { page: "getting-started", after: APPLIED, ..PLAIN },
    Scene {
        page: "groups",
        before: "services",
        after: "withy ls | grep -c succeeded | grep -x 2",
        ..PLAIN
    },
    Scene { page: "jobs", after: "withy diff fix-login | grep +done", ..PLAIN },
    Scene {
        page: "land",
        after: "test ! -e NOTES.md; git reflog main | grep 'withy land$'",
        ..PLAIN
    },
    Scene {
        page: "landing",
        before: "services; withy run --repo ~/src/services/api --agent codex --agent claude --name api Go",
        swaps: &[("c7m2q9xd", "$(convoy)")],
        after: "git -C ~/src/services/api show HEAD:README.md | grep done",
    },
    Scene {
        page: "platforms",
        before: "chmod 0 src/lib.txt",
        swaps: &[("DIR", "$PWD")],
        after: "cat src/lib.txt",
    },
    Scene { page: "queue", ..PLAIN },
    Scene { page: "remote", after: APPLIED, ..PLAIN },
    Scene { page: "results", before: "fix_login", after: "git diff --exit-code", ..PLAIN },
    Scene {
        page: "setup",
        before: "echo secret > .env",
        swaps: &[("withy trust", "echo y | script -qec 'withy trust' /dev/null")],
        after: "cat $(withy new)/.env",
    },
    Scene {
        page: "shell",
        before: r#"eval "$(withy shell-init bash)"; withy new fix-login
            printf '#!/bin/sh\nexec claude -p "RUN: touch here" --allowedTools Bash "$@"' > ~/unattended
            chmod +x ~/unattended; withy config set agents.claude.program ~/unattended"#,
        swaps: &[],
        after: "test . -ef $WORLD/app; withy exec spike -- cat here",
    },
    Scene {
        page: "snapshots",
        before: "touch $(withy new spike)/mine",
        after: "cat mine",
        ..PLAIN
    },
    Scene { page: "spares", ..PLAIN },
    Scene {
        page: "trees",
        before: "git remote add origin .; git fetch -q",
        after: "test $PWD = $(withy path spike)",
        ..PLAIN
    },
];

/// Every page, by its name in a [`Scene`].
fn pages() -> Vec<(String, String)> {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let files = docs.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string());
    let files = files.map(Result::unwrap).chain(["../README.md".into()]);
    let read = |name: &str| fs::read_to_string(docs.join(format!("{name}.md"))).unwrap();
    files
        .filter_map(|file| file.strip_suffix(".md").map(|name| (name.into(), read(name))))
        .collect()
}

fn blocks<'a>(text: &'a str, fence: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(fence).skip(1).map(|rest| rest.split("```").next().unwrap())
}

#[test]
fn slow_every_command_in_the_manual_runs() {
    let (mut played, mut failures) = (0, String::new());
    for (page, text) in pages() {
        let lines = blocks(&text, "```sh\n").flat_map(str::lines);
        let lines = lines.filter(|line| !BUILDS.iter().any(|build| line.starts_with(build)));
        let mut examples = lines.collect::<Vec<_>>().join("\n");
        if examples.is_empty() {
            continue;
        }
        let scene = SCENES
            .iter()
            .find(|scene| scene.page == page)
            .unwrap_or_else(|| panic!("{page} has examples, but no scene"));
        for (printed, typed) in scene.swaps {
            assert!(examples.contains(printed), "{page} no longer says `{printed}`");
            examples = examples.replace(printed, typed);
        }
        let (world, _model) = World::with_agents();
        let _host = examples.contains("--host").then(|| world.host());
        world.sh("withy config set approvals.allow shell");
        let script = [COMMON, scene.before, "set -v", &examples, scene.after].join("\n");
        let run = world.run(world.command("bash").args(["-euc", &script]));
        if run.code != Some(0) {
            failures += &format!("\n=== {page}: {run}");
        }
        played += 1;
    }
    assert!(failures.is_empty(), "{failures}");
    assert_eq!(played, SCENES.len());
}

#[test]
fn every_config_in_the_manual_is_taken() {
    let (world, pages) = (World::new(), pages());
    let configs: Vec<_> = pages.iter().flat_map(|(_, text)| blocks(text, "```toml\n")).collect();
    assert!(configs.len() > 5);
    for config in configs {
        // Only a repository's config has this table.
        let (user, own) = if config.contains("[defaults]") { ("", config) } else { (config, "") };
        world.configure(user);
        world.write("app/.withy/config.toml", own);
        world.withy("config").ok().says("config.toml:");
    }
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let link = regex::Regex::new(r"\]\(([^)#]*)#?([^)]*)\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        words.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-")
    };
    for (page, text) in pages() {
        let own = docs.join(format!("{page}.md"));
        for (whole, [file, part]) in link.captures_iter(&text).map(|found| found.extract()) {
            if file.starts_with("https://") {
                continue;
            }
            let target = if file.is_empty() { own.clone() } else { own.with_file_name(file) };
            assert!(target.exists(), "{page}: {whole}");
            if !part.is_empty() {
                let target = fs::read_to_string(target).unwrap();
                let mut headings = target.lines().filter(|line| line.starts_with('#'));
                assert!(headings.any(|heading| anchor(heading) == part), "{page}: {whole}");
            }
        }
    }
}
