//! Later turns, added messages and attachments.

use base64::prelude::{BASE64_STANDARD, Engine};
use withy_agents::{Access, Agent, Attachment, Content, Event, Turn, Usage};

use crate::run::Supervisor;
use crate::world::World;

for_every_agent! {
    a_turn_continues_with_its_own_access_instructions_and_usage,
    a_lost_conversation_fails_the_turn,
    a_message_joins_the_running_turn,
    a_message_during_the_last_answer_is_answered_too,
    several_late_messages_share_one_answer,
    a_message_that_an_interrupt_overtakes_comes_back,
    attachments_reach_the_model_and_not_the_tree,
}

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// An image and a text, outside the tree.
pub(crate) fn attachments(world: &World) -> Vec<Attachment> {
    let bytes = BASE64_STANDARD.decode(PIXEL).unwrap();
    std::fs::write(world.path("pixel.png"), &bytes).unwrap();
    let image = Content::Image { media_type: "image/png", bytes };
    let text = Content::Text("Buy cheese.".into());
    [("pixel.png", image), ("notes.txt", text)]
        .map(|(name, content)| Attachment { path: world.path(name), content })
        .into()
}

fn a_turn_continues_with_its_own_access_instructions_and_usage(world: World) {
    let first = world.run(world.turn("RUN: touch a"));
    let session = first.session;
    world
        .shell("git -C source worktree remove -f ../tree && git -C source worktree add -q ../tree");

    let turn = |script| Turn { session: session.clone(), ..world.turn(script) };
    let instructions = "Only read now.".to_owned();
    let run = world.run(Turn {
        access: Access::Read,
        instructions,
        ..turn("RUN: touch b\nSAY: {tasks}")
    });
    assert_eq!(run.outcome.answer.as_deref(), Some("2"));
    assert_eq!(run.session, session);
    assert!(!world.has("tree/b"));
    assert!(world.model_saw("Only read now."));
    let usage = run.outcome.usage.unwrap();
    assert_eq!((usage.input_tokens, usage.output_tokens), (200, 20));
    let cost = |usage: Usage| usage.cost_usd.map(|cost| format!("{cost:.8}"));
    assert_eq!(cost(usage), cost(first.outcome.usage.unwrap()));

    let run = world.run(turn("RUN: touch c\nSAY: {tasks}"));
    assert_eq!(run.outcome.answer.as_deref(), Some("3"));
    assert!(world.has("tree/c"));
}

fn a_lost_conversation_fails_the_turn(world: World) {
    let id = "01999999-9999-7999-8999-999999999999";
    let turn = Turn { session: Some(id.into()), ..world.turn("SAY: hello") };
    let run = world.supervise(turn, Supervisor::Deny);
    assert!(run.failure().message.contains(id), "{run:#?}");
    assert!(run.outcome.is_session_lost && run.outcome.try_instead.is_none());
}

fn a_message_joins_the_running_turn(world: World) {
    let turn = world.turn("ESCALATE: touch ../a\nSAY: finished");
    let run = world.supervise(turn, Supervisor::SteerAndAllow("Mind the step.")).succeeded();
    assert!(world.model_saw("Mind the step."));
    assert_eq!(run.undelivered, [""; 0]);
    assert_eq!(run.outcome.usage.unwrap().output_tokens, 20);
}

fn a_message_during_the_last_answer_is_answered_too(world: World) {
    let turn = world.turn("SLEEP: 3\nSAY: first");
    let run =
        world.supervise(turn, Supervisor::SteerWhileTheModelThinks("SAY: second")).succeeded();
    // Codex gives up the answer under way instead.
    let has_first = run.events.contains(&Event::Message { text: "first".into() });
    assert_eq!(has_first, world.agent == Agent::Claude, "{run:#?}");
    assert_eq!(run.outcome.usage.unwrap().output_tokens, if has_first { 20 } else { 10 });
    let answer = if has_first { "first\n\nsecond" } else { "second" };
    assert_eq!(run.outcome.answer.as_deref(), Some(answer));
    assert_eq!(run.undelivered, [""; 0]);
}

fn several_late_messages_share_one_answer(world: World) {
    let supervisor = Supervisor::SteerWhileTheModelThinks("Mind the step.\nSAY: last\nSAY: last");
    let run = world.supervise(world.turn("SLEEP: 3\nSAY: first"), supervisor).succeeded();
    let answer = if world.agent == Agent::Claude { "first\n\nlast" } else { "last" };
    assert_eq!(run.outcome.answer.as_deref(), Some(answer));
    assert!(world.model_saw("Mind the step.") && run.undelivered.is_empty());
}

fn a_message_that_an_interrupt_overtakes_comes_back(world: World) {
    let turn = world.turn("ESCALATE: touch ../a");
    let run = world.supervise(turn, Supervisor::SteerAndInterrupt("Mind the step."));
    assert!(run.failure().message.ends_with("was interrupted"), "{run:#?}");
    assert_eq!(run.undelivered, ["Mind the step."]);
    assert!(!world.model_saw("Mind the step.") && !world.has("a"));
}

fn attachments_reach_the_model_and_not_the_tree(world: World) {
    let run = world.run(Turn { attachments: attachments(&world), ..world.turn("SAY: {images}") });
    assert_eq!(run.outcome.answer.as_deref(), Some("1"));
    assert!(world.model_saw("Buy cheese.") && world.model_saw("notes.txt"));
    world.shell(r#"test -z "$(git -C tree status --porcelain --ignored)""#);
}
