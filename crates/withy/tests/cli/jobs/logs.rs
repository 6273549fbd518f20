//! Live activity and `logs`: readable, safe on a terminal, and bounded.

use insta::assert_snapshot;

use crate::world::World;

/// Sets the title and the clipboard, clears the screen in two spellings, and rings.
const UNRULY: &str = r"a\033]0;title\007b\033]52;c;eA==\007c\033[2Jd\302\2332Je\007\010f\n";

#[test]
fn output_cannot_pose_as_withys_own_lines() {
    let world = World::new();
    world.job("one", "", r"printf 'withy: succeeded\n1%%\rwithy: over\nno newline'").ok();
    assert_snapshot!(world.withy("logs one").normalized(), @r"
    exit 0
    --- stdout
    withy: working in $WORLD/home/trees/app-HASH/one
    │ withy: succeeded
    │ 1%
    │ withy: over
    │ no newline
    withy: succeeded
    --- stderr
    ");
    let lines = world.withy("logs one --json").ok().stdout;
    let last: serde_json::Value = serde_json::from_str(lines.lines().last().unwrap()).unwrap();
    assert_eq!(last["withy"], "succeeded");
}

#[test]
fn raw_is_the_output_unchanged() {
    let world = World::new();
    world.write("bytes", (0..=255).cycle().take(200_000).collect::<Vec<u8>>());
    world.job("one", "", r#"cat "$WORLD/bytes"; printf 'e\033[2J' >&2"#).ok();
    world.sh("withy logs one --raw 2> ../stderr | cmp - ../bytes");
    assert_eq!(world.read("stderr"), "e\x1b[2J");
}

#[test]
fn activity_shows_while_the_job_runs() {
    let world = World::with_gates();
    let run = world.start("run --name one -- sh -c 'echo early; hold one; echo late'");
    run.await_output("│ early");
    let followers = [world.start("logs -f one"), world.start("logs -f --raw one")];
    followers.iter().for_each(|follower| follower.await_output("early"));
    world.open_gate("one");
    followers.into_iter().for_each(|follower| drop(follower.finish().ok().says("late\n")));
    run.finish().ok().says("│ late");
}

#[test]
fn control_sequences_never_reach_a_terminal() {
    let world = World::new();
    world.write(
        "unruly",
        format!(
            "printf '{UNRULY}' | tee \"$(printf '{UNRULY}')\" README.md; printf '{UNRULY}' >&2\n\
             printf '\\033'; git status -s > /dev/null; printf '[2J'"
        ),
    );
    let commands = [
        "run --name one -- sh $WORLD/unruly",
        "logs one",
        "logs one --raw",
        "logs one --json",
        "wait one",
        "show one",
        "show one --json",
        "diff one",
        "diff one --stat",
        "diff one --json",
        "apply one",
    ];
    for args in commands {
        let shown = world.on_terminal(&format!("NO_COLOR=1 PAGER=cat withy {args}")).finish().ok();
        assert!(shown.stdout.contains("title") || shown.stdout.contains("abcd"), "{shown}");
        let is_harmful = |c: char| c.is_control() && !matches!(c, '\r' | '\n' | '\t');
        assert!(!shown.stdout.contains(is_harmful), "{args}: {:?}", shown.stdout);
    }
    let coloured = world.on_terminal("withy logs one").finish().ok().says("\x1b[36mwithy");
    coloured.never_says("\x1b]").never_says("\x1b[2J");
}

#[test]
fn slow_a_flood_keeps_its_beginning_and_end_in_bounded_space() {
    let world = World::new();
    let flood = r#"echo first; yes "$(printf %01000d 0)" | head -c 64M; printf '\nlast\n'"#;
    world.job("one", "-d", flood).ok();
    world.withy("wait one").ok().says("last\n");
    let mebibytes: u32 = world.sh("du -sm ../home/data | cut -f1").parse().unwrap();
    assert!(mebibytes <= 50, "{mebibytes} MiB");

    let ends =
        |options| world.sh(&format!("withy logs one {options} 2>&1 | grep -v '0$' | grep ."));
    assert_eq!(ends("--raw").lines().next(), Some("first"));
    assert!(ends("--raw").ends_with("output is left out here, to bound the log\nlast"));
    assert!(ends("").ends_with("to bound the log\n│ last\nwithy: succeeded"));
}

#[test]
fn a_closed_pipe_ends_a_command_without_a_word() {
    let world = World::new();
    world.job("one", "-d", "seq 100000 | tee numbers").ok();
    world.withy("wait one").ok();
    for args in ["logs one", "logs one --raw", "logs one --json", "diff one"] {
        let script = format!("set -o pipefail; withy {args} 2> ../stderr | head -c1 > /dev/null");
        world.sh(&script);
        assert_eq!(world.read("stderr"), "", "{args}");
    }
    world.sh("withy run --name two -- seq 100000 2>&1 | head -c1");
    assert_eq!(world.states("two"), "succeeded ready unchanged");
}
