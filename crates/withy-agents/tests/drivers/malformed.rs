//! Malformed, unknown and huge messages, fed to the drivers with no program behind them.

use serde_json::{Value, json};
use withy_agents::{Access, Agent, Decision, Event, Exit, Rules, Step, Stream, Subject};

use crate::fake::{feed, nonsense, sent, started, started_with};
use crate::world::rules;

const AGENTS: &[Agent] = &[Agent::Codex, Agent::Claude];

fn success(agent: Agent) -> Value {
    if agent == Agent::Codex {
        let params = json!({ "threadId": "main", "turn": { "status": "completed" } });
        json!({ "method": "turn/completed", "params": params })
    } else {
        json!({ "type": "result", "subtype": "success", "is_error": false })
    }
}

fn command_request(agent: Agent, command: Value) -> Value {
    if agent == Agent::Codex {
        let method = "item/commandExecution/requestApproval";
        json!({ "id": 7, "method": method, "params": { "command": command } })
    } else {
        let input = json!({ "command": command });
        let request = json!({ "subtype": "can_use_tool", "tool_name": "Bash", "input": input });
        json!({ "type": "control_request", "request_id": "7", "request": request })
    }
}

#[test]
fn nonsense_does_not_end_the_turn() {
    let lines = nonsense(&[
        r#"{"type":"novel","method":"novel"}"#,
        r#"{"type":"assistant","message":7,"method":"item/started","params":7}"#,
        r#"{"type":"system","subtype":"novel","id":"unasked","result":[]}"#,
    ]);
    for &agent in AGENTS {
        let mut driver = started(agent);
        let mut steps = driver.read(Stream::Stdout, b"\xff\"\xfe\0\n");
        steps.extend(lines.iter().flat_map(|line| feed(&mut driver, line)));
        assert!(steps.iter().all(|step| matches!(step, Step::Report(Event::Warning { .. }))));
        assert_eq!(feed(&mut driver, success(agent)), [Step::Done]);
        assert_eq!(driver.finish(Exit::Code(1)).1.failure, None);
    }
}

#[test]
fn an_unknown_request_gets_an_error() {
    let steps = feed(&mut started(Agent::Codex), json!({ "id": 7, "method": "novel" }));
    assert_eq!(sent(&steps[0])["id"], 7);
    assert!(sent(&steps[0])["error"].is_object());

    let request = json!({ "type": "control_request", "request_id": "7", "request": {} });
    let steps = feed(&mut started(Agent::Claude), request);
    assert_eq!(sent(&steps[0])["response"]["request_id"], "7");
    assert_eq!(sent(&steps[0])["response"]["subtype"], "error");
}

#[test]
fn a_huge_request_is_asked_and_settled_once() {
    for &agent in AGENTS {
        let mut driver = started(agent);
        let steps = feed(&mut driver, command_request(agent, "x".repeat(5 << 20).into()));
        let [Step::Ask(request)] = &steps[..] else { panic!("nothing was asked") };
        assert!(request.action.len() < 70_000 && request.action.ends_with('…'));
        assert_eq!(driver.decide(request, Decision::Allow).len(), 1);
        assert_eq!(driver.decide(request, Decision::Allow), []);
    }
}

#[test]
fn an_unreadable_message_that_is_awaited_fails_the_turn() {
    let values = "0,".repeat(100_000);
    for (agent, line) in [
        (Agent::Codex, format!(r#"{{"method":"a/request","id":7,"params":[{values}0]}}"#)),
        (Agent::Codex, r#"{"method":"turn/completed","params":{"threadId":"main"}}"#.into()),
        (Agent::Claude, format!(r#"{{"type":"control_request","request":[{values}0]}}"#)),
        (Agent::Claude, r#"{"type":"result"}"#.into()),
    ] {
        let mut driver = started(agent);
        assert_eq!(feed(&mut driver, line), [Step::Done]);
        assert!(driver.finish(Exit::Code(0)).1.failure.is_some());
    }
}

#[test]
fn a_sub_agents_thread_neither_answers_nor_ends_the_turn() {
    let mut driver = started(Agent::Codex);
    let item = json!({ "type": "agentMessage", "text": "inner" });
    let params = json!({ "threadId": "sub", "item": item, "turn": { "status": "completed" } });
    for method in ["item/completed", "turn/completed"] {
        assert_eq!(feed(&mut driver, json!({ "method": method, "params": params })), []);
    }
}

#[test]
fn an_early_exit_fails_with_the_end_of_stderr_even_with_code_0() {
    for &agent in AGENTS {
        let mut driver = started(agent);
        driver.read(Stream::Stderr, "chatter\n".repeat(10_000).as_bytes());
        driver.read(Stream::Stderr, b"out of cheese\n");
        let message = driver.finish(Exit::Code(0)).1.failure.unwrap().message;
        assert!(message.contains("exited with code 0") && message.ends_with("out of cheese"));
    }
}

#[test]
fn a_last_line_needs_no_newline() {
    for &agent in AGENTS {
        let mut driver = started(agent);
        driver.read(Stream::Stdout, success(agent).to_string().as_bytes());
        assert_eq!(driver.finish(Exit::Code(0)).1.failure, None);
    }
}

#[test]
fn an_interrupt_during_the_handshake_withholds_the_task() {
    let mut driver = started(Agent::Claude);
    assert_eq!(driver.interrupt(), [Step::Done]);
    let response = json!({ "request_id": "apply_flag_settings" });
    assert_eq!(feed(&mut driver, json!({ "type": "control_response", "response": response })), []);
}

#[test]
fn a_request_with_a_cut_string_matches_no_rule_however_short_it_looks() {
    for &agent in AGENTS {
        // Each of these is six bytes of JSON.
        let steps =
            feed(&mut started(agent), command_request(agent, "\u{1}".repeat(50_000).into()));
        let [Step::Ask(request)] = &steps[..] else { panic!("nothing was asked") };
        assert!(request.action.len() < 50_000);
        assert_eq!((&request.subject, request.remedy), (&Subject::Unique, None));
    }
}

#[test]
fn full_access_accepts_old_and_new_callbacks_unless_a_rule_denies_them() {
    let command = |line| {
        let params = json!({ "command": ["/bin/bash", "-lc", line], "cwd": "/elsewhere" });
        json!({ "id": 7, "method": "execCommandApproval", "params": params })
    };
    let changes = json!({ "/tree/a": { "type": "update", "unified_diff": "@@\n-old\n+new\n" } });
    let patch =
        json!({ "id": 8, "method": "applyPatchApproval", "params": { "fileChanges": changes } });

    let mut driver = started_with(Agent::Codex, Access::Full, rules(&[], &["shell:git push *"]));
    let mut decision = |request| sent(&feed(&mut driver, request)[0])["result"]["decision"].clone();
    assert_eq!(decision(command("make")), "approved");
    assert_eq!(decision(patch.clone()), "approved");
    assert_eq!(decision(command_request(Agent::Codex, "make".into())), "accept");

    let [Step::Ask(request)] = &feed(&mut driver, command("git push"))[..] else { panic!() };
    assert_eq!(request.action, "run `git push` in /elsewhere");
    assert_eq!(request.subject, Subject::Shell("git push".into()));
    let steps = driver.decide(request, Decision::Deny { reason: "No.".into() });
    assert_eq!(sent(&steps[0])["result"]["decision"], json!({ "denied": { "rejection": "No." } }));

    let [Step::Ask(request)] = &feed(&mut started(Agent::Codex), patch)[..] else { panic!() };
    assert_eq!(request.action, "edit a\n@@\n-old\n+new");
}

#[test]
fn a_message_that_codex_rejects_comes_back_once() {
    let mut driver = started(Agent::Codex);
    let call = sent(&driver.steer("Hello").unwrap()[0]);
    let reply = json!({ "id": call["id"], "error": { "message": "no active turn" } });
    assert_eq!(feed(&mut driver, reply), [Step::Undelivered("Hello".into())]);
    assert_eq!(feed(&mut driver, success(Agent::Codex)), [Step::Done]);
    assert_eq!(driver.steer("Hello"), None);
}

#[test]
fn a_message_that_claude_never_echoes_does_not_hang_the_turn() {
    let mut driver = started_with(Agent::Claude, Access::Full, Rules::default());
    driver.steer("Hello").unwrap();
    assert_eq!(feed(&mut driver, success(Agent::Claude)), []);
    let steps = feed(&mut driver, success(Agent::Claude));
    assert_eq!(steps, [Step::Undelivered("Hello".into()), Step::Done]);
}

#[test]
fn a_request_that_is_taken_back_takes_no_answer() {
    for (agent, notice) in [
        (Agent::Codex, json!({ "method": "serverRequest/resolved", "params": { "requestId": 7 } })),
        (Agent::Claude, json!({ "type": "control_cancel_request", "request_id": "7" })),
    ] {
        let mut driver = started(agent);
        let steps = feed(&mut driver, command_request(agent, "make".into()));
        let [Step::Ask(request)] = &steps[..] else { panic!("nothing was asked") };
        assert_eq!(feed(&mut driver, notice), [Step::Withdraw(request.id)]);
        assert_eq!(driver.decide(request, Decision::Allow), []);
    }
}

#[test]
fn a_message_that_an_older_codex_echoes_without_its_id_is_delivered() {
    let mut driver = started(Agent::Codex);
    let call = sent(&driver.steer("Hello").unwrap()[0]);
    let item = json!({ "type": "userMessage", "content": call["params"]["input"] });
    feed(&mut driver, json!({ "method": "item/started", "params": { "item": item } }));
    assert_eq!(feed(&mut driver, success(Agent::Codex)), [Step::Done]);
}

#[test]
fn no_rule_settles_a_kind_of_command_that_wants_a_person_or_is_unknown() {
    for kind in ["humanCommand", "novel"] {
        let mut message = command_request(Agent::Codex, "make".into());
        message["params"]["kind"] = kind.into();
        let [Step::Ask(request)] = &feed(&mut started(Agent::Codex), message)[..] else { panic!() };
        assert_eq!((&*request.action, &request.subject), ("run `make`", &Subject::Unique));
    }
}

#[test]
fn a_message_comes_back_if_the_program_dies_before_it_is_heard() {
    for &agent in AGENTS {
        let mut driver = started_with(agent, Access::Full, Rules::default());
        driver.steer("Hello").unwrap();
        assert_eq!(driver.finish(Exit::Signal(9)).1.undelivered, ["Hello"]);
    }
}

#[test]
fn a_request_that_is_for_a_person_matches_only_deny_rules() {
    for (deny, subject) in [(&[][..], Subject::Unique), (&["shell"], Subject::Shell("ls".into()))] {
        let mut driver = started_with(Agent::Claude, Access::Write, rules(&[], deny));
        let mut message = command_request(Agent::Claude, "ls".into());
        message["request"]["requires_user_interaction"] = true.into();
        let [Step::Ask(request)] = &feed(&mut driver, message)[..] else { panic!("not asked") };
        assert_eq!(request.subject, subject);
    }
}

#[test]
fn a_form_of_an_mcp_server_is_accepted_only_with_content_that_fits() {
    let form = |required: &str| {
        let fields = json!({ "name": { "type": "string" }, "force": { "type": "boolean", "default": false } });
        let schema = json!({ "type": "object", "properties": fields, "required": [required] });
        let params = json!({ "serverName": "s", "mode": "form", "message": "Go?", "requestedSchema": schema });
        json!({ "id": 7, "method": "mcpServer/elicitation/request", "params": params })
    };
    let mut driver = started(Agent::Codex);
    let [Step::Ask(request)] = &feed(&mut driver, form("force"))[..] else { panic!("not asked") };
    let result = sent(&driver.decide(request, Decision::Allow)[0])["result"].take();
    assert_eq!(result, json!({ "action": "accept", "content": { "force": false } }));

    let steps = feed(&mut driver, form("name"));
    assert!(matches!(steps[0], Step::Report(Event::Refused { .. })));
    assert_eq!(sent(&steps[1])["result"]["action"], "decline");
}
