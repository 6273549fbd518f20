//! What the real agents print, garbled at random and given to a fresh driver; and random rules.

use std::collections::HashSet;

use fastrand::Rng;
use serde_json::{Value, json};
use withy_agents::{
    Access, Agent, Decision, Exit, Outcome, Rule, Rules, Step, Stream, Subject, Turn,
};

use crate::run::Supervisor;
use crate::world::World;

const ROUNDS: u64 = 300;

macro_rules! streams {
    ($($name:ident: $agent:ident,)*) => {
        $(#[test] fn $name() { survives_a_garbled_stream(Agent::$agent) })*
    };
}

streams! { codex: Codex, codex_exec: CodexExec, claude: Claude, acp: Opencode, }

fn survives_a_garbled_stream(agent: Agent) {
    let world = World::new(agent);
    let turn = world.turn("RUN: echo hello\nESCALATE: touch new\nSAY: All done.");
    let run = world.supervise(turn.clone(), Supervisor::Allow).succeeded();
    let lines = serde_json::Deserializer::from_slice(&run.printed).into_iter();
    let messages: Vec<Value> = lines.map(Result::unwrap).collect();

    let whole: String = messages.iter().map(|message| format!("{message}\n")).collect();
    assert_eq!(replay(&turn, whole.as_bytes(), &mut Rng::with_seed(0)).answer, run.outcome.answer);
    for seed in 0..ROUNDS {
        println!("seed {seed}");
        let random = &mut Rng::with_seed(seed);
        replay(&turn, &garbled(messages.clone(), random), random);
    }
}

/// Whatever a driver reads, it must send lines of JSON, and never ask twice under one id.
fn replay(turn: &Turn, mut stream: &[u8], random: &mut Rng) -> Outcome {
    let (mut driver, mut asked) = (turn.clone().driver(), HashSet::new());
    let mut steps = driver.start();
    while let Some(chunk) = stream.split_off(..random.usize(1..2000).min(stream.len()))
        && !chunk.is_empty()
    {
        steps.extend(driver.read(Stream::Stdout, chunk));
        while let Some(step) = steps.pop() {
            match step {
                Step::Ask(request) => {
                    assert!(asked.insert(request.id));
                    steps.extend(driver.decide(&request, Decision::Allow));
                }
                Step::Send(bytes) if bytes.starts_with(b"{") => {
                    assert!(bytes.ends_with(b"\n"));
                    serde_json::from_slice::<Value>(&bytes).unwrap();
                }
                _ => {}
            }
        }
    }
    driver.finish(Exit::Code(0)).1
}

fn garbled(mut messages: Vec<Value>, random: &mut Rng) -> Vec<u8> {
    for _ in 0..random.usize(1..8) {
        let [one, other] = [(); 2].map(|()| random.usize(..messages.len()));
        match random.u8(..8) {
            0 => messages.swap(one, other),
            1 => messages.insert(one, messages[other].clone()),
            _ => spoil(&mut messages[one], random),
        }
    }
    let mut bytes = messages.iter().map(|it| format!("{it}\n")).collect::<String>().into_bytes();
    for _ in 0..random.usize(..3) {
        let at = random.usize(..bytes.len());
        bytes[at] = random.u8(..);
    }
    bytes
}

/// Puts something else in the place of a value at any depth.
fn spoil(value: &mut Value, random: &mut Rng) {
    let inner: Vec<_> = match value {
        Value::Array(items) => items.iter_mut().collect(),
        Value::Object(fields) => fields.values_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(inner) = random.choice(inner).filter(|_| random.u8(..8) > 0) {
        return spoil(inner, random);
    }
    let odd =
        json!([null, true, -1, u64::MAX, i64::MAX, 1e308, "", "é".repeat(9000), [], {}, [[]]]);
    *value = random.choice(odd.as_array().unwrap()).unwrap().clone();
}

#[test]
fn any_rule_reads_back_denies_what_it_allows_and_lets_no_second_command_through() {
    const PIECES: [&str; 14] =
        ["a", "b", "é", "*", "*", " ", " ", ".", "_", "-", "=", ";", "\n", "plugin_"];
    let (mut random, mut allowed) = (Rng::with_seed(0), 0);
    let mut text =
        || -> String { (0..random.usize(..5)).map(|_| random.choice(PIECES).unwrap()).collect() };
    for prefix in ["shell:", ""].repeat(30_000) {
        let Ok(rule) = format!("{prefix}{}", text()).parse::<Rule>() else { continue };
        assert_eq!(rule.to_string().parse(), Ok(rule.clone()));
        let rules = Rules { allow: vec![rule.clone()], deny: vec![rule.clone()] };
        let allows = |subject: &Subject| rules.allowing(subject, Access::Write).is_some();
        let tool = Subject::Tool { server: text(), tool: text() };
        for subject in [Subject::Shell(text()), Subject::JoinedTool(text()), tool] {
            allowed += usize::from(allows(&subject));
            assert!(!allows(&subject) || rules.denying(&subject).is_some(), "{rule} {subject:?}");
        }
        assert!(!allows(&Subject::Shell(format!("{}; other", text()))), "{rule}");
    }
    assert!(allowed > 1000, "only {allowed} were allowed");
}
