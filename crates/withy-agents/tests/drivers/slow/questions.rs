//! Agents' questions, and the answers that reach their models.

use serde_json::json;
use withy_agents::{Access, Agent, Decision, Question, Request, Subject, Turn, Work};

use crate::run::Supervisor;
use crate::world::World;

/// Picks the last option of each question, or makes an answer up.
fn last_options(request: &Request) -> Decision {
    let pick = |question: &Question| match question.options.last() {
        Some(option) => format!("picked {}", option.label),
        None => "my own".to_owned(),
    };
    Decision::Answer(request.questions.iter().map(pick).collect())
}

fn options() -> serde_json::Value {
    json!([{ "label": "SQLite", "description": "small" }, { "label": "Redis", "description": "fast" }])
}

#[test]
fn claude_gets_an_answer_to_each_question_under_read_and_full_access_too() {
    [Access::Read, Access::Full].into_iter().for_each(claude_gets_an_answer_to_each_question);
}

fn claude_gets_an_answer_to_each_question(access: Access) {
    let mut world = World::new(Agent::Claude);
    world.variables.push(("IS_SANDBOX".into(), "1".into()));
    let questions = [("Which?", false), ("What else?", true)].map(|(text, multiple)| {
        json!({ "question": text, "header": "-", "options": options(), "multiSelect": multiple })
    });
    let script =
        format!("TOOL: AskUserQuestion {}\nSAY: {{output}}", json!({ "questions": questions }));
    let turn = Turn { access, ..world.turn(&script) };
    let run = world.supervise(turn, Supervisor::Decide(last_options)).succeeded();

    let [Request { subject: Subject::Unique, questions, .. }] = &run.requests[..] else {
        panic!("{run:#?}")
    };
    assert_eq!(questions.iter().map(|it| it.multiple).collect::<Vec<_>>(), [false, true]);
    assert_eq!(questions[0].options[1].description.as_deref(), Some("fast"));
    let heard = run.outcome.answer.unwrap();
    assert!(heard.contains(r#""Which?"="picked Redis", "What else?"="picked Redis""#), "{heard}");
}

#[test]
fn codex_gets_the_answer_to_its_request_for_input() {
    let world = World::new(Agent::Codex);
    let feature = "[features]\ndefault_mode_request_user_input = true";
    world.replace("home/.codex/config.toml", "[features]", feature);
    let question = json!({ "id": "db", "header": "-", "question": "Which?", "options": options() });
    let script =
        format!("TOOL: request_user_input {}\nSAY: {{output}}", json!({ "questions": [question] }));
    let run = world.supervise(world.turn(&script), Supervisor::Decide(last_options)).succeeded();
    assert_eq!(run.outcome.answer.unwrap(), r#"{"answers":{"db":{"answers":["picked Redis"]}}}"#);
}

/// A turn in which one of Codex's own models asks twice, and does not wait.
fn asking_in_passing(world: &World) -> Turn {
    let text = r#"TOOL: request_user_input_async {"questions":[{"title":"Which?","options":["SQLite","Redis"]}]}
TOOL: request_user_input_async {"questions":[{"title":"Its name?"}]}"#;
    let model = Some("gpt-6.3-astra".into());
    Turn { work: Work::Task { agent: Agent::Codex, text: text.into(), model }, ..world.turn("") }
}

#[test]
fn codex_gets_answers_during_its_turn_and_after_it() {
    for supervisor in [Supervisor::Decide(last_options), Supervisor::DecideLate(last_options)] {
        let world = World::new(Agent::Codex);
        let run = world.supervise(asking_in_passing(&world), supervisor).succeeded();
        assert_eq!(run.asked(), [("ask: Which?", None), ("ask: Its name?", None)]);
        assert!(run.requests.iter().all(|request| !request.is_blocking));
        // One that has just missed the last call of the model is the caller's to send.
        for answer in ["picked Redis", "my own"] {
            let is_returned = run.undelivered.iter().any(|text| text.contains(answer));
            assert!(world.model_saw(answer) != is_returned, "{answer}: {run:#?}");
        }
        if matches!(supervisor, Supervisor::DecideLate(_)) {
            assert_eq!(run.undelivered, [""; 0]);
            assert_eq!(run.outcome.usage.unwrap().output_tokens, 50);
        }
    }
}

#[test]
fn a_message_to_a_codex_that_only_waits_is_its_reply() {
    let world = World::new(Agent::Codex);
    let supervisor = Supervisor::SteerLate("SAY: neither");
    let run = world.supervise(asking_in_passing(&world), supervisor).succeeded();
    assert!(run.outcome.answer.as_ref().unwrap().ends_with("neither"), "{run:#?}");
    assert_eq!((run.withdrawn.len(), run.undelivered.len()), (2, 0));
}
