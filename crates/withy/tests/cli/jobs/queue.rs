//! Limits across processes, and what becomes of the queue when its keeper dies.

mod limits;

use crate::world::{Process, World, until};

const HOLD: &str = "hold $WITHY_NAME";

fn with_limit(limit: u32) -> World {
    let world = World::with_gates();
    world.configure(&format!("[jobs]\nlimit = {limit}"));
    world
}

fn statuses(world: &World) -> String {
    world.withy("ls --json").ok().column("/job/status")
}

fn keeper_above(held: Process) -> Process {
    held.parent("__runner").parent("__keeper")
}

#[test]
fn slow_convoys_of_several_processes_take_turns_in_one_slot() {
    let world = with_limit(1);
    world.convoy("--name first", HOLD);
    world.held_at("first");
    let note = "mkdir $WORLD/slot; echo $WITHY_NAME >> $WORLD/order; rmdir $WORLD/slot";
    let a = world.convoy("--name a --attempts 3", note);
    let b = world.convoy("--name b --attempts 2", &format!("{note}; false"));
    let c = world.convoy("--name c", note);
    assert_eq!(statuses(&world), format!("running{}", " queued".repeat(6)));
    assert_eq!(world.entry("c")["tree"], "pending");
    assert_eq!(world.sh("git worktree list | wc -l"), "2");
    world.withy("show c").ok().says("It waits for its turn.");

    world.withy("stop first").ok();
    world.withy(&format!("wait {a} {b} {c}")).exits(1);
    assert_eq!(world.read("order").replace('\n', " "), "a-1 b-1 c a-2 b-2 a-3 ");
}

#[test]
fn preparation_counts_and_a_raised_limit_is_heard() {
    let world = with_limit(1);
    world.program("app/.withy/setup.sh", &format!("#!/bin/sh\n{HOLD}\n"));
    world.withy("trust").ok();
    let convoy = world.convoy("--name a --attempts 3 --limit 2", "true");
    world.held_at("a-1");
    assert_eq!(statuses(&world), "preparing queued queued");
    world.configure("[jobs]\nlimit = 9");
    world.held_at("a-2");
    assert_eq!(statuses(&world), "preparing preparing queued");

    world.withy(&format!("stop {convoy}")).ok();
    assert_eq!(statuses(&world), "cancelled cancelled cancelled");
    assert!(world.entry("a-3")["job"]["started_at"].is_null());
    world.configure("[jobs]\nlimit = 0");
    world.withy("ls").exits(2).says("line 2");
    world.configure("");
}

#[test]
fn the_queue_outlives_its_keeper_and_no_variable_is_written_down() {
    let mut world = with_limit(1);
    world.environment.push(("SECRET".into(), "hunter2-of-the-submitter".into()));
    world.convoy("--name a", HOLD);
    let convoy = world.convoy("--name b --attempts 2", "echo ${#SECRET}");
    let keeper = keeper_above(world.held_at("a"));
    let foreground = world.start("run --name c --json -- printenv SECRET");
    until("c is queued", || {
        world.withy("show c --json").json()["job"]["queued_for"]["reason"] == "turn"
    });
    world.sh("! grep -rq hunter2 ../home");

    keeper.kill();
    world.open_gate("a");
    // Its submitter is still there, and hands its variables to the next keeper.
    assert_eq!(foreground.finish().ok().column("/job/answer"), "hunter2-of-the-submitter");
    world.await_quiet();
    assert_eq!(world.entry("b-1")["job"]["queued_for"]["reason"], "resume");
    world.withy("ls").ok().says("2 queued jobs cannot start until you run `withy resume`");
    world.withy(&format!("show {convoy}")).ok().says(&format!("withy resume {convoy}"));
    world.job("d", "", "withy resume").exits(1).says("a job cannot resume");

    world.sh("SECRET=new withy resume b-2 | grep -x 'Resumed 1 job.'; SECRET=newer withy resume");
    assert_eq!(world.withy(&format!("wait {convoy} --json")).ok().column("/job/answer"), "5 3");
    world.withy("resume").ok().says("No job is waiting");
}

#[test]
fn a_crash_on_the_way_to_the_runner_leaves_the_job_queued() {
    let world = World::new();
    let crashing = |point: &str, name: &str| {
        world.run(
            world.withy_command(&format!("run -d --name {name} -- true")).env("WITHY_CRASH", point),
        )
    };
    crashing("launch.recorded", "a").exits(99);
    crashing("keeper.dispatched", "b").ok();
    world.await_quiet();
    assert_eq!(world.withy("ls --json").column("/job/queued_for/reason"), "resume resume");
    world.withy("resume").ok();
    world.withy("wait a b").ok();
}

#[test]
fn unproven_shutdown_keeps_its_slot_while_others_go_on() {
    let world = with_limit(2);
    world.convoy("--name lost --no-fence", HOLD);
    let survivor = world.held_at("lost");
    survivor.parent("__runner").kill();
    world.await_status("lost", "lost");
    world.convoy("--name a --attempts 2", HOLD);
    world.held_at("a-1");
    assert_eq!(statuses(&world), "lost running queued");
    world.open_gate("lost");
    world.held_at("a-2");
}

#[test]
fn a_job_that_waits_for_its_children_lends_them_its_slot() {
    let world = with_limit(1);
    let script = "hold parent; withy run --name child --attempts 2 -- withy run -- echo done";
    world.convoy("--name parent", script);
    world.convoy("--name other", HOLD);
    world.open_gate("parent");
    world.withy("wait parent").ok();
    world.held_at("other");
}

#[test]
fn slow_an_agents_limit_holds_and_neither_an_approval_nor_a_lease_takes_a_slot() {
    let (world, _model) = World::with_agents();
    world.configure("[jobs]\nlimit = 2\n[agents.claude]\nlimit = 1");
    world.tell("run --name done --agent claude", "SAY: first").ok();
    world.tell("run -d --name asks --agent claude", "RUN: hold asks").ok();
    world.request_of("asks");
    world.tell("run -d --name next --agent claude --allow shell", "RUN: hold next").ok();
    world.held_at("next");
    world.tell("send -d done", "SAY: second").ok();
    world.tell("run -d --name last --agent claude", "SAY: last").ok();
    world.job("command", "", "true").ok();
    assert_eq!(statuses(&world), "queued waiting running queued succeeded");

    let id = world.entry("done")["id"].as_str().unwrap().to_owned();
    let lease = world.take_locks(&format!("{id}.lease"));
    world.open_gate("next");
    world.withy("wait last").ok();
    assert_eq!(world.entry("done")["job"]["status"], "queued");
    drop(lease);
    world.withy("wait done").ok().says("second");
}

#[test]
fn slow_a_carried_base_outlasts_the_queue_and_a_tree_that_was_never_made_is_collected() {
    let world = with_limit(1);
    world.convoy("--name first", HOLD);
    world.held_at("first");
    world.sh("echo carried > README.md");
    world.convoy("--name late --carry --attempts 3", "cat README.md");
    world.sh("git checkout -q README.md; git prune; withy stop late-2 late-3; withy hold late-3");
    world.open_gate("first");
    assert_eq!(world.withy("wait late-1 --json").ok().column("/job/answer"), "carried");

    let id = world.entry("late-2")["id"].as_str().unwrap().to_owned();
    let pins = || world.sh(&format!("git for-each-ref refs/withy/trees/{id} | wc -l"));
    world.withy("gc --yes").ok().says("Nothing is due");
    assert_eq!(pins(), "1");
    world.configure("[gc]\nidle = '0s'");
    world.withy("gc").ok().says("Would remove late-2, whose tree was never made");
    world.withy("gc --yes").ok();
    assert_eq!(world.withy("ls --json").column("/name"), "late-3");
    assert_eq!(pins(), "0");
}

#[test]
fn a_job_lends_its_slot_to_what_an_ended_child_has_started() {
    let world = with_limit(1);
    let leaves = format!("withy run -d --name leaf --attempts 2 -- sh -c '{HOLD}'");
    let script = format!("withy run --name child -- {leaves}; hold parent; withy wait leaf-2");
    world.convoy("--name parent", &script);
    for gate in ["parent", "leaf-1", "leaf-2"] {
        world.open_gate(gate);
    }
    world.withy("wait parent").ok();
}

#[test]
fn a_direct_job_that_waits_for_a_check_of_its_checkout_takes_no_slot() {
    let world = with_limit(1);
    world.job("first", "--direct", "true").ok();
    world.repositories("lib");
    let check = world.start("check first -- hold check");
    world.held_at("check");
    world.convoy("--name second --direct", "true");
    world.convoy("--name other --repo ../lib", "true");
    world.withy("wait other --timeout 30s").ok();
    assert_eq!(world.entry("second")["job"]["status"], "queued");
    world.open_gate("check");
    check.finish().ok();
    world.withy("wait second").ok();
}

#[test]
fn a_named_base_outlasts_its_branch_and_a_job_that_could_not_begin_can_be_removed() {
    let world = with_limit(1);
    world.repositories("lib");
    world.convoy("--name first", HOLD);
    world.held_at("first");
    world.sh("git branch topic $(git commit-tree -m topic HEAD^{tree})");
    world.convoy("--name based --base topic", "git log -1 --format=%s");
    world.convoy("--name taken", "true");
    world.convoy("--name moved --repo ../lib", "true");
    world.sh("git branch -qD topic; git prune; git branch withy/taken; mv ../lib ../away");
    world.open_gate("first");
    assert_eq!(world.withy("wait based --json").ok().column("/job/answer"), "topic");

    world.withy("wait taken moved").exits(1);
    world.withy("discard taken moved").ok();
    world.sh("git rev-parse --verify withy/taken");
    world.withy("doctor").ok();
}
