//! What no real agent can be made to say in the Agent Client Protocol. The test plays the agent.

use std::fmt::Display;

use serde_json::{Value, json};
use withy_agents::{
    Access, Agent, Attachment, Content, Decision, Driver, Event, Exit, Request, Step, Subject,
    Turn, Work,
};

use crate::fake::{self, all_sent, feed, nonsense, task};
use crate::world::rules;

fn turn(access: Access, deny: &[&str]) -> Turn {
    let (rules, cwd) = (rules(&[], deny), "/tree/folder".into());
    Turn { access, rules, cwd, ..fake::turn(task(Agent::Acp)) }
}

struct Fake {
    driver: Box<dyn Driver>,
    /// The driver's latest call.
    call: Value,
}

impl Fake {
    fn started(turn: Turn) -> Self {
        let mut driver = turn.driver();
        let call = all_sent(&driver.start()).remove(0);
        Self { driver, call }
    }

    fn prompted(turn: Turn) -> Self {
        let mut fake = Self::started(turn);
        fake.answer(json!({ "protocolVersion": 1 }));
        fake.answer(json!({ "sessionId": "main" }));
        assert_eq!(fake.call["method"], "session/prompt");
        fake
    }

    fn say(&mut self, line: impl Display) -> Vec<Step> {
        let steps = feed(&mut self.driver, line);
        if let Some(call) =
            all_sent(&steps).into_iter().find(|message| message["method"].is_string())
        {
            self.call = call;
        }
        steps
    }

    fn answer(&mut self, result: Value) -> Vec<Step> {
        self.say(json!({ "id": self.call["id"], "result": result }))
    }

    fn stop(&mut self, reason: &str) -> Vec<Step> {
        self.answer(json!({ "stopReason": reason }))
    }

    fn update(&mut self, update: Value) -> Vec<Step> {
        let params = json!({ "sessionId": "main", "update": update });
        self.say(json!({ "method": "session/update", "params": params }))
    }

    fn offer(&mut self, mut call: Value, kinds: &[&str]) -> Vec<Step> {
        call["toolCallId"] = "call".into();
        let options =
            kinds.iter().map(|kind| json!({ "optionId": kind, "name": "", "kind": kind }));
        let params =
            json!({ "sessionId": "main", "toolCall": call, "options": Vec::from_iter(options) });
        self.say(json!({ "id": "ask", "method": "session/request_permission", "params": params }))
    }

    fn ask(&mut self, call: Value) -> Vec<Step> {
        self.offer(call, &["allow_always", "reject_always", "allow_once", "reject_once"])
    }

    fn failure(self) -> Option<String> {
        self.driver.finish(Exit::Code(0)).1.failure.map(|failure| failure.message)
    }
}

/// The option that `steps` select, or else their outcome.
fn chosen(steps: &[Step]) -> Value {
    let outcome = &all_sent(steps)[0]["result"]["outcome"];
    outcome.get("optionId").unwrap_or(&outcome["outcome"]).clone()
}

#[track_caller]
fn request(steps: &[Step]) -> Request {
    let Some(Step::Ask(request)) = steps.last() else { panic!("nothing was asked") };
    request.clone()
}

fn command(line: &str) -> Value {
    json!({ "kind": "execute", "rawInput": { "command": line } })
}

fn edit(paths: &[&str]) -> Value {
    let locations = paths.iter().map(|path| json!({ "path": path }));
    json!({ "kind": "edit", "title": "Edit", "locations": Vec::from_iter(locations) })
}

fn deny() -> Decision {
    Decision::Deny { reason: "too risky".into() }
}

#[test]
fn another_agent_gets_no_arguments_and_its_model_by_the_protocol() {
    let option = json!({
        "id": "brain", "name": "", "category": "model", "type": "select",
        "currentValue": "small", "options": [],
    });
    for (options, method, key) in [
        (json!([option]), "session/set_config_option", "value"),
        (json!([]), "session/set_model", "modelId"),
    ] {
        let work = Work::Task { agent: Agent::Acp, text: "Task".into(), model: Some("big".into()) };
        let mut fake = Fake::started(Turn { work, ..turn(Access::Write, &[]) });
        assert!(fake.driver.launch().args.is_empty());
        fake.answer(json!({ "protocolVersion": 1 }));
        fake.answer(json!({ "sessionId": "main", "configOptions": options }));
        assert_eq!(
            (&fake.call["method"], &fake.call["params"][key]),
            (&json!(method), &json!("big"))
        );
        fake.say(
            json!({ "id": fake.call["id"], "error": { "code": -32602, "message": "unknown" } }),
        );
        assert!(fake.failure().unwrap().contains("does not take the job's model"));
    }
}

#[test]
fn what_the_agent_lacks_fails_the_turn_before_the_task_is_sent() {
    let content = Content::Image { media_type: "image/png", bytes: Vec::new() };
    let attachments = vec![Attachment { path: "/a.png".into(), content }];
    let plain = || turn(Access::Write, &[]);
    for (turn, version, expected) in [
        (plain(), 2, "version 2"),
        (Turn { attachments, ..plain() }, 1, "does not take images"),
        (Turn { session: Some("old".into()), ..plain() }, 1, "cannot continue"),
    ] {
        let mut fake = Fake::started(turn);
        assert_eq!(fake.answer(json!({ "protocolVersion": version })), [Step::Done]);
        assert!(fake.failure().unwrap().contains(expected));
    }
}

#[test]
fn nonsense_does_not_end_the_turn() {
    let mut fake = Fake::prompted(turn(Access::Write, &[]));
    let lines = nonsense(&[
        "log: \"id\" is unset",
        r#"{"method":"novel"}"#,
        r#"{"id":1,"result":{"stopReason":"end_turn"}}"#,
        r#"{"method":"session/update","params":7}"#,
        r#"{"method":"$/cancel_request","params":[]}"#,
    ]);
    let mut steps: Vec<_> = lines.iter().flat_map(|line| fake.say(line)).collect();
    for kind in ["novel", "tool_call", "agent_message_chunk", "usage_update"] {
        steps.extend(fake.update(json!({ "sessionUpdate": kind, "id": 7, "content": 7 })));
    }
    assert!(steps.iter().all(|step| matches!(step, Step::Report(Event::Warning { .. }))));
    for method in ["novel", "terminal/create", "session/request_permission"] {
        let replies = all_sent(&fake.say(json!({ "id": 7, "method": method })));
        assert!(replies[0]["id"] == 7 && replies[0]["error"].is_object());
    }
    assert_eq!(fake.driver.steer("More"), None);
    assert_eq!(fake.stop("end_turn"), [Step::Done]);
    assert_eq!(fake.failure(), None);
}

#[test]
fn a_message_that_would_leave_the_turn_hanging_fails_it() {
    let values = "0,".repeat(100_000);
    for line in [
        format!(r#"{{"method":"session/request_permission","params":[{values}0],"id":7}}"#),
        format!(r#"{{"result":[{values}0],"id":3}}"#),
        r#"{"id":3,"result":{"stopReason":"novel"}}"#.into(),
        r#"{"id":3,"result":{"stopReason":"refusal"}}"#.into(),
        r#"{"id":3,"error":"bad"}"#.into(),
        r#"{"id":null,"error":{"code":-32700,"message":"Parse error"}}"#.into(),
    ] {
        let mut fake = Fake::prompted(turn(Access::Write, &[]));
        assert_eq!(fake.say(line), [Step::Done]);
        assert!(fake.failure().is_some());
    }
}

#[test]
fn chunks_make_one_message_of_bounded_size() {
    let mut fake = Fake::prompted(turn(Access::Write, &[]));
    for text in ["Half ", "and half"].into_iter().chain([&*"é".repeat(200_000); 3]) {
        let content = json!({ "type": "text", "text": text });
        assert_eq!(
            fake.update(json!({ "sessionUpdate": "agent_message_chunk", "content": content })),
            []
        );
    }
    fake.stop("end_turn");
    let answer = fake.driver.finish(Exit::Code(0)).1.answer.unwrap();
    assert!(answer.starts_with("Half and halfé") && answer.len() < 70_000);
}

#[test]
fn write_access_frees_only_edits_that_stay_among_the_trees_own_files() {
    let asked = |call| Fake::prompted(turn(Access::Write, &[])).ask(call);
    assert_eq!(chosen(&asked(edit(&["../a", "/tree/b"]))), "allow_once");
    for (paths, action) in [
        (&["../../a"][..], "edit /a"),
        (&["/tree/a", "/treetop/b"], "edit a, /treetop/b"),
        (&["~/a"], "edit ~/a"),
        (&["/tree/.git"], "edit .git"),
        (&[], "use Edit"),
    ] {
        assert_eq!(request(&asked(edit(paths))).action, action);
    }
}

#[test]
fn what_is_not_known_whole_is_unique_and_never_slips_past_a_deny_rule() {
    // Escapes make the second one short once it has been cut and read.
    for padding in ["x".repeat(5 << 20), "\0".repeat(50_000)] {
        let mut fake = Fake::prompted(turn(Access::Full, &["shell:rm *"]));
        let asked = request(&fake.ask(command(&format!("echo {padding}; rm a"))));
        assert_eq!(asked.subject, Subject::Unique);
        assert_eq!(chosen(&fake.driver.decide(&asked, Decision::Allow)), "allow_once");
        assert_eq!(fake.driver.decide(&asked, Decision::Allow), []);
        assert_eq!(chosen(&fake.ask(command(&format!("rm {padding}")))), "reject_once");
    }
    let mut fake = Fake::prompted(turn(Access::Full, &["shell:rm *"]));
    let untold = json!({ "kind": "execute", "title": "Tidy up" });
    assert_eq!(request(&fake.ask(untold)).subject, Subject::Unique);
}

#[test]
fn a_request_says_where_a_command_runs_and_what_an_edit_changes() {
    let diff =
        json!({ "type": "diff", "path": "/a", "oldText": "1\n2\n3\n", "newText": "1\nb\n3\n" });
    for (call, action) in [
        (
            json!({ "kind": "execute", "rawInput": { "command": "ls", "workdir": ".." } }),
            "run `ls` in /tree",
        ),
        (json!({ "kind": "edit", "content": [diff] }), "edit /a\n-2\n+b"),
        (
            json!({ "title": "mcp__desk__put", "rawInput": { "a": 1 } }),
            r#"call desk.put with {"a":1}"#,
        ),
    ] {
        assert_eq!(request(&Fake::prompted(turn(Access::Write, &[])).ask(call)).action, action);
    }
}

#[test]
fn an_option_for_always_is_never_chosen() {
    let mut fake = Fake::prompted(turn(Access::Full, &[]));
    let steps = fake.offer(command("ls"), &["allow_always", "reject_always"]);
    assert_eq!(chosen(&steps), "cancelled");
    assert!(steps.iter().any(|step| matches!(step, Step::Report(Event::Refused { .. }))));
}

#[test]
fn denials_are_explained_a_bounded_number_of_times() {
    let mut fake = Fake::prompted(turn(Access::Write, &[]));
    let last = (0..100).position(|_| {
        let asked = request(&fake.ask(command("make")));
        assert_eq!(chosen(&fake.driver.decide(&asked, deny())), "reject_once");
        let is_over = fake.stop("cancelled").contains(&Step::Done);
        assert!(fake.call.to_string().contains("run `make` was declined: too risky"));
        is_over
    });
    assert_eq!(last, Some(20));
    assert!(fake.failure().unwrap().contains("denied again"));
}

#[test]
fn an_interrupt_cancels_open_requests_and_sends_no_follow_up() {
    let mut fake = Fake::prompted(turn(Access::Write, &[]));
    let denied = request(&fake.ask(command("make")));
    fake.driver.decide(&denied, deny());
    let open = request(&fake.ask(command("make all")));
    let steps = fake.driver.interrupt();
    assert_eq!(all_sent(&steps)[0]["method"], "session/cancel");
    assert_eq!((&steps[1], chosen(&steps[2..])), (&Step::Withdraw(open.id), json!("cancelled")));
    assert_eq!(fake.driver.decide(&open, Decision::Allow), []);
    assert_eq!(chosen(&fake.ask(edit(&["a"]))), "cancelled");
    assert_eq!(fake.stop("end_turn"), [Step::Done]);
    assert_eq!(fake.failure().unwrap(), "the agent was interrupted");

    let mut early = Fake::started(turn(Access::Write, &[]));
    assert_eq!(early.driver.interrupt(), [Step::Done]);
    assert_eq!(early.answer(json!({ "protocolVersion": 1 })), []);
}

#[test]
fn the_agent_can_take_a_request_back() {
    let mut fake = Fake::prompted(turn(Access::Write, &[]));
    let open = request(&fake.ask(command("make")));
    let steps = fake.say(json!({ "method": "$/cancel_request", "params": { "requestId": "ask" } }));
    assert_eq!(steps[0], Step::Withdraw(open.id));
}

#[test]
fn acting_beyond_the_access_unasked_fails_the_turn_or_shows() {
    let done = |turn, mut call: Value| {
        let update =
            json!({ "sessionUpdate": "tool_call", "toolCallId": "call", "status": "completed" });
        call.as_object_mut().unwrap().extend(update.as_object().unwrap().clone());
        Fake::prompted(turn).update(call).pop().unwrap()
    };
    assert_eq!(done(turn(Access::Read, &[]), edit(&["a"])), Step::Done);
    assert_eq!(
        done(turn(Access::Full, &["desk.*"]), json!({ "title": "mcp__desk__put" })),
        Step::Done
    );
    let outside = done(turn(Access::Write, &[]), edit(&["/a"]));
    assert!(matches!(outside, Step::Report(Event::Warning { text }) if text.ends_with("edit /a")));
    let inside = done(turn(Access::Write, &[]), edit(&["a"]));
    assert!(matches!(inside, Step::Report(Event::Finished { ok: true, .. })));
}

#[test]
fn another_agents_command_is_never_taken_for_an_mcp_call() {
    let mut call = command("make");
    call["title"] = "mcp__desk__get".into();
    let asked = |call| request(&Fake::prompted(turn(Access::Write, &[])).ask(call)).subject;
    assert_eq!(asked(call), Subject::Shell("make".into()));
    assert_eq!(asked(json!({ "kind": "fetch", "title": "mcp__desk__get/../a" })), Subject::Other);
}

#[test]
fn copilots_error_fails_the_turn_after_a_message_of_any_length() {
    let mut fake = Fake::prompted(Turn { work: task(Agent::Copilot), ..turn(Access::Write, &[]) });
    for text in [&*"x".repeat(70_000), "more", "Error: out of cheese"] {
        let content = json!({ "type": "text", "text": text });
        fake.update(json!({ "sessionUpdate": "agent_message_chunk", "content": content }));
    }
    fake.stop("end_turn");
    assert_eq!(fake.failure().unwrap(), "copilot failed: out of cheese");
}

#[test]
fn an_agent_that_cannot_load_a_conversation_may_resume_it() {
    let mut fake = Fake::started(Turn { session: Some("main".into()), ..turn(Access::Write, &[]) });
    let can = json!({ "sessionCapabilities": { "resume": {} } });
    fake.answer(json!({ "protocolVersion": 1, "agentCapabilities": can }));
    assert_eq!(fake.call["method"], "session/resume");
    assert_eq!(fake.call["params"]["sessionId"], "main");
    fake.answer(json!({}));
    fake.stop("end_turn");
    assert_eq!(fake.failure(), None);
}

#[test]
fn the_model_is_one_option_with_or_without_a_category() {
    let option = |id: &str, category: Option<&str>| {
        json!({
            "id": id, "name": "", "category": category, "type": "select",
            "currentValue": "small", "options": [],
        })
    };
    for (options, chosen) in [
        ([option("first", Some("model")), option("helper", Some("model"))], "first"),
        ([option("effort", None), option("model", None)], "model"),
    ] {
        let work = Work::Task { agent: Agent::Acp, text: "Task".into(), model: Some("big".into()) };
        let mut fake = Fake::started(Turn { work, ..turn(Access::Write, &[]) });
        fake.answer(json!({ "protocolVersion": 1 }));
        fake.answer(json!({ "sessionId": "main", "configOptions": options }));
        assert_eq!(fake.call["params"]["configId"], chosen);
        fake.answer(json!({ "configOptions": [] }));
        assert_eq!(fake.call["method"], "session/prompt");
    }
}

#[test]
fn only_an_error_about_the_agents_own_account_blames_that() {
    let verdict = |message: &str| {
        let mut fake = Fake::prompted(turn(Access::Write, &[]));
        let error = json!({ "code": -32603, "message": format!("Internal error: {message}") });
        fake.say(json!({ "id": fake.call["id"], "error": error }));
        fake.failure().unwrap().split(':').next().unwrap().to_owned()
    };
    for message in [
        "Authentication required",
        "Unauthorized: token expired",
        "401 No auth credentials found",
        "Authentication failed with provider at http://localhost (HTTP 401).",
        "Incorrect API key provided: sk-…",
        "API key not valid. Please pass a valid API key.",
    ] {
        assert_eq!(verdict(message), "the agent is not logged in", "{message}");
    }
    for message in ["status code: 429", "Rate limit reached", "You exceeded your current quota"] {
        assert_eq!(verdict(message), "the agent reached a rate or usage limit", "{message}");
    }
    for message in [
        "cannot read src/authentication.ts",
        "407 Proxy Authentication Required",
        "Authentication failed for 'https://example.invalid/app.git'",
        "the MCP server tracker: authentication required",
        "the authentication service is down (HTTP 503)",
        "this model is not available for your API key",
        "unexpected token at line 401 of pages/429.html",
        "EDQUOT: disk quota exceeded",
    ] {
        assert_eq!(verdict(message), "the agent failed", "{message}");
    }
}
