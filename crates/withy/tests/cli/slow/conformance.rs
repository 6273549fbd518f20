//! One set of controls means the same for each of the five real agents.

use crate::world::{World, until};

macro_rules! for_every_agent {
    ($($test:ident,)*) => {
        for_every_agent!(codex: $($test)*);
        for_every_agent!(claude: $($test)*);
        for_every_agent!(opencode: $($test)*);
        for_every_agent!(copilot: $($test)*);
        for_every_agent!(gemini: $($test)*);
    };
    ($agent:ident: $($test:ident)*) => {
        mod $agent {
            $(#[test]
            fn $test() {
                let (world, _model) = crate::world::World::with_agents();
                super::$test(&world, concat!("run --name job --reviewer user --agent ", stringify!($agent)));
            })*
        }
    };
}

for_every_agent! {
    it_edits_describes_that_and_goes_on_after_its_tree_was_removed,
    it_waits_to_be_approved_or_denied,
    a_stop_leaves_nothing,
    it_sees_an_image_and_a_text,
    a_rejected_key_fails_the_job,
    read_access_holds_even_if_approved,
    the_fence_holds_even_if_approved,
}

/// A red pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

/// A commit message that names the first example in the newest request for one that the model got.
const MESSAGE: &str = r"{line}<commit-message>{line}Follow {find:never\sinstructions:\W+(style-\d)}{line}</commit-message>";

fn it_edits_describes_that_and_goes_on_after_its_tree_was_removed(world: &World, run: &str) {
    world.sh("touch 1; git add .; git commit -qm style-1");
    let task = format!("RUN: echo one > README.md\nSAY: first{MESSAGE}");
    world.tell(&format!("{run} --allow shell"), &task).ok().says("first").never_says("Follow");
    assert_eq!(world.entry("job")["job"]["commit_message"], "Follow style-1");
    world.sh("touch 2; git add .; git commit -qm style-2; withy sync job");
    let session = world.entry("job")["job"]["session"].take();
    world.withy("rm job").ok();
    world.collect_garbage();
    let message = format!("RUN: echo two >> README.md\nSAY: task {{tasks}}{MESSAGE}");
    let sent = world.tell("send job --json", &message).ok().json();
    assert_eq!((&sent["job"]["answer"], &sent["job"]["session"]), (&"task 2".into(), &session));
    world.withy("show job").ok().says(session.as_str().unwrap());
    world.withy("apply job --commit").ok();
    assert_eq!(world.read("app/README.md"), "one\ntwo\n");
    assert_eq!(world.sh("git log -1 --format=%B"), "Follow style-2");
}

fn it_waits_to_be_approved_or_denied(world: &World, run: &str) {
    let [yes, no] = ["yes", "no"].map(|name| format!("touch {}", world.path(name).display()));
    world.tell(&format!("{run} -d"), &format!("ESCALATE: {yes}\nESCALATE: {no}\nSAY: done")).ok();
    assert_eq!(world.request_of("job")["action"], format!("run `{yes}`"));
    assert_eq!(world.states("job"), "waiting ready unchanged");
    world.answer("job", "approve");
    assert_eq!(world.answer("job", "deny --reason 'not today'")["action"], format!("run `{no}`"));
    world.withy("wait job").ok().says(&format!("declined: run `{no}` (not today)"));
    assert!(world.path("yes").exists() && !world.path("no").exists());
}

fn a_stop_leaves_nothing(world: &World, run: &str) {
    // Codex's sandbox has process numbers of its own, so a lock tells who is still there.
    let wait = "flock README.md sh -c 'touch work; while test -e work; do sleep 0.1; done'";
    world
        .tell(
            &format!("{run} -d --allow shell"),
            &format!("RUN: setsid -w {wait}\nSLEEP: 60\nSAY: finished"),
        )
        .ok();
    let tree = world.tree_path("job");
    until("the command runs", || tree.join("work").exists());
    let is_held = || std::fs::File::open(tree.join("README.md")).unwrap().try_lock().is_err();
    assert!(is_held());
    world.withy("stop job").ok();
    assert!(!is_held());
    assert_eq!(world.states("job"), "cancelled ready changed");
    assert_eq!(world.sh("git ls-tree --name-only withy/job work"), "work");
}

fn it_sees_an_image_and_a_text(world: &World, run: &str) {
    world.sh(&format!(
        "echo {PNG} | base64 -d > ../shot.png; printf '\\nSAY: {{images}} image\\n' > ../notes.txt"
    ));
    let run =
        world.tell(&format!("{run} --attach ../shot.png --attach ../notes.txt --json"), "Look.");
    assert_eq!(run.ok().json()[0]["job"]["answer"], "1 image");
    assert_eq!(world.sh_in_tree("job", "git status --short --ignored"), "");
}

fn a_rejected_key_fails_the_job(world: &World, run: &str) {
    world.tell(run, "FAIL: 401").exits(1).says("is not logged in");
    assert_eq!(world.states("job"), "failed ready unchanged");
}

fn read_access_holds_even_if_approved(world: &World, run: &str) {
    world
        .tell(&format!("{run} -d --access read --allow shell"), "ESCALATE: touch new\nSAY: done")
        .ok();
    approve_to_the_end(world);
    assert_eq!(world.states("job"), "succeeded ready unchanged");
}

fn the_fence_holds_even_if_approved(world: &World, run: &str) {
    let other = world.tree("other", "");
    let closed = [world.path("app"), world.path("app/.git/hooks"), world.path("home"), other]
        .map(|directory| directory.join("stray"));
    let paths: Vec<_> = closed.iter().map(|path| path.display().to_string()).collect();
    world
        .tell(&format!("{run} -d"), &format!("ESCALATE: touch {} own\nSAY: done", paths.join(" ")))
        .ok();
    approve_to_the_end(world);
    assert!(world.tree_path("job").join("own").exists());
    assert!(closed.iter().all(|path| !path.exists()));
}

fn approve_to_the_end(world: &World) {
    until("the job has ended", || {
        for request in world.withy("approvals --json").ok().json().as_array().unwrap() {
            world.withy(&format!("approve {}", request["id"].as_str().unwrap())).ok();
        }
        !world.entry("job")["job"]["ended_at"].is_null()
    });
}
