//! An action that says what it expects touches nothing else.

use std::fs::File;

use serde_json::json;

use crate::world::{World, until};

const REFUSED: &str = "409 out-of-date";

fn id_of(world: &World, name: &str) -> String {
    world.entry(name)["id"].as_str().unwrap().into()
}

#[test]
fn apply_takes_only_the_diff_that_was_read() {
    let world = World::new();
    world.tree("fix", "echo one > README.md");
    let dashboard = world.dashboard();
    let read = dashboard.expecting_diff("fix");
    world.sh_in_tree("fix", "echo two > README.md");
    assert_eq!(dashboard.refuses("/trees/fix/apply", read), REFUSED);
    assert_eq!(world.source_status(), "");

    // A commit changes no content.
    let read = dashboard.expecting_diff("fix");
    world.withy("checkpoint fix").ok();
    dashboard.post("/trees/fix/apply", read);
    assert_eq!(world.read("app/README.md"), "two\n");
}

#[test]
fn an_edit_while_apply_waits_for_the_source_is_not_taken_along() {
    let world = World::with_gates();
    world.tree("fix", "echo one > README.md");
    world.tree("ahead", "touch ahead");
    let dashboard = world.dashboard();
    let read = dashboard.expecting_diff("fix");
    world.sh(
        "printf '#!/bin/sh\\nhold hook' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit",
    );
    let ahead = world.start("apply ahead --commit");
    world.held_at("hook");
    let lease = world.path(format!("home/locks/{}.lease", id_of(&world, "fix")));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let is_held = |lease: File| lease.try_lock().is_err();
            until("it has the lease", || File::open(&lease).is_ok_and(is_held));
            world.sh_in_tree("fix", "echo two > README.md");
            world.open_gate("hook");
        });
        assert_eq!(dashboard.refuses("/trees/fix/apply", read), REFUSED);
    });
    ahead.finish().ok();
    assert_eq!(world.source_status(), "");
}

#[test]
fn a_pull_request_pushes_only_the_diff_that_was_read() {
    let mut world = World::new();
    let forge = world.start_forge();
    world.publish("app", "github");
    world.tree("fix", "echo one > README.md");
    let dashboard = world.dashboard();
    let read = dashboard.expecting_diff("fix");
    world.sh_in_tree("fix", "echo secret > later");
    assert_eq!(dashboard.refuses("/trees/fix/pr", read), REFUSED);
    assert_eq!(world.sh("git ls-remote origin 'withy/*'"), "");
    dashboard.post("/trees/fix/pr", dashboard.expecting_diff("fix"));
    assert_eq!(forge.requests().len(), 1);
}

#[test]
fn undo_takes_back_only_the_apply_that_was_shown() {
    let world = World::new();
    world.tree("fix", "echo one > README.md");
    world.withy("apply fix").ok();
    let (dashboard, route) = (world.dashboard(), format!("/trees/{}/undo", id_of(&world, "fix")));
    let shown = dashboard.body_of("/trees/fix", &route);
    world.sh_in_tree("fix", "echo more > later");
    world.withy("apply fix").ok();
    assert_eq!(dashboard.refuses(&route, shown), REFUSED);
    assert_eq!(world.read("app/later"), "more\n");
    dashboard.post(&route, dashboard.body_of("/trees/fix", &route));
    world.sh("test ! -e later");
}

#[test]
fn a_removal_drops_only_what_its_dialog_has_listed() {
    let world = World::new();
    world.tree("fix", "echo work > draft");
    let (dashboard, route) =
        (world.dashboard(), format!("/trees/{}/discard", id_of(&world, "fix")));
    let dialog = || dashboard.body_of("/parts/remove/fix?discard=true&drop_ignored=true", &route);
    for change in
        ["echo secret > .env", "echo more >> draft", "git commit -q --allow-empty -m later"]
    {
        let mut shown = dialog();
        world.sh_in_tree("fix", change);
        assert_eq!(dashboard.refuses(&route, shown.clone()), REFUSED, "{change}");
        shown["force"] = json!(true);
        assert_eq!(dashboard.refuses(&route, shown), REFUSED, "{change}");
    }
    let fingerprint = &dashboard.get("/trees/fix/removal")["fingerprint"];
    assert_eq!(dialog()["expect"], json!([fingerprint]));
    assert_eq!(dashboard.post(&route, dialog())["tree"], "removed");
}

#[test]
fn a_restore_does_not_become_a_rewind() {
    let world = World::new();
    world.tree("fix", "echo early > work");
    world.withy("rm fix").ok();
    let (dashboard, route) =
        (world.dashboard(), format!("/trees/{}/restore", id_of(&world, "fix")));
    let shown = dashboard.body_of("/trees/fix/snapshots#timeline", &route);
    world.withy("restore fix").ok();
    world.sh_in_tree("fix", "echo late > work");
    assert_eq!(dashboard.refuses(&route, shown), REFUSED);
    assert_eq!(world.sh_in_tree("fix", "cat work"), "late");
}

#[test]
fn a_convoy_discards_no_attempt_and_makes_no_push_that_its_dialog_has_not_named() {
    let world = World::new();
    world.sh("git init -q --bare ../origin; git remote add origin ../origin");
    let convoy = world.convoy("--name fix", "echo new > README.md");
    world.withy("wait fix").ok();
    let (dashboard, page) = (world.dashboard(), format!("/parts/discard-all/{convoy}"));
    let route = format!("/convoys/{convoy}/discard");
    let text = || dashboard.call(&format!("GET {page}"), "").text(200);
    let live = || dashboard.get("/trees").as_array().unwrap().len();

    let shown = dashboard.body_of(&page, &route);
    world.withy("retry fix").ok();
    assert_eq!(dashboard.refuses(&route, shown), REFUSED);
    assert_eq!(live(), 2);

    world.await_quiet();
    let shown = dashboard.body_of(&page, &route);
    assert!(!text().contains("pushed"));
    world.configure("[close]\nenabled = true\n");
    let outcomes = dashboard.post(&route, shown);
    assert_eq!([0, 1].map(|nth| &outcomes[nth]["error"]["code"]), ["out-of-date"; 2]);
    assert_eq!((live(), world.sh("git ls-remote origin")), (2, String::new()));

    assert!(text().contains("pushed to origin"));
    dashboard.post(&route, dashboard.body_of(&page, &route));
    world.configure("");
    assert_eq!((live(), world.sh("git ls-remote origin 'wip/*' | wc -l")), (0, "2".into()));
}

#[test]
fn the_buttons_of_a_convoy_leave_a_later_attempt_alone() {
    let world = World::with_gates();
    let convoy = world.convoy("--name fix --check true", "hold work; false");
    world.held_at("work");
    let (dashboard, page) = (world.dashboard(), format!("/convoys/{convoy}"));
    let shown = ["stop", "retry", "check"].map(|verb| {
        let route = format!("{page}/{verb}");
        (dashboard.body_of(&page, &route), route)
    });
    world.withy("stop fix").ok();
    world.withy("retry fix -d").ok();
    world.withy(&format!("stop {convoy}")).ok();
    for (body, route) in shown {
        assert_eq!(dashboard.refuses(&route, body), REFUSED, "{route}");
    }
}

#[test]
fn collect_takes_only_what_its_dialog_has_listed() {
    let world = World::new();
    for name in ["listed", "later"] {
        world.job(name, "", "touch work").ok();
    }
    world.withy("hold later").ok();
    world.await_quiet();
    world.configure("[gc]\nidle = \"0s\"");
    let dashboard = world.dashboard();
    let shown = dashboard.body_of("/parts/gc", "/gc");
    assert_eq!(shown["expect"], json!([id_of(&world, "listed")]));
    world.withy("release later").ok();
    assert_eq!(dashboard.refuses("/gc", shown.clone()), REFUSED);
    world.withy("hold later").ok();
    dashboard.post("/gc", shown);
    assert_eq!(
        ["listed", "later"].map(|name| world.entry(name)["tree"].clone()),
        ["removed", "ready"]
    );
}

#[test]
fn repair_takes_only_what_its_dialog_has_listed() {
    let world = World::new();
    let unlock = |name| world.sh_in_tree(name, "git worktree unlock .");
    let locked = || world.sh("git worktree list --porcelain | grep -c ^locked || true");
    for name in ["listed", "later"] {
        world.tree(name, "true");
    }
    unlock("listed");
    let dashboard = world.dashboard();
    let shown = dashboard.body_of("/parts/doctor", "/doctor");
    unlock("later");
    assert_eq!(dashboard.refuses("/doctor", shown), REFUSED);
    assert_eq!(locked(), "0");
    dashboard.post("/doctor", dashboard.body_of("/parts/doctor", "/doctor"));
    assert_eq!(locked(), "2");
}

#[test]
fn quit_stops_only_what_its_dialog_has_listed() {
    let world = World::with_gates();
    let start = |name: &str| {
        world.job(name, "-d", &format!("hold {name}")).ok();
        world.held_at(name)
    };
    let (listed, dashboard) = (start("listed"), world.dashboard());
    let shown = dashboard.body_of("/parts/quit", "/quit");
    assert_eq!(shown["stop"], true);
    let later = start("later");
    assert_eq!(dashboard.refuses("/quit", shown), REFUSED);
    assert!(listed.is_alive() && later.is_alive());
    dashboard.post("/quit", dashboard.body_of("/parts/quit", "/quit"));
    until("both have ended", || !listed.is_alive() && !later.is_alive());
    dashboard.server.finish().ok();
}

#[test]
fn a_later_plan_for_the_same_convoy_is_not_launched_in_place_of_the_reviewed_one() {
    let world = World::new();
    let convoy = world.convoy("--name fix --attempts 2", "true");
    let dashboard = world.dashboard();
    let (page, route) = (format!("/parts/plans/{convoy}"), format!("/plans/{convoy}/launch"));
    world.withy(&format!("wait {convoy}")).ok();
    dashboard.post("/trees/fix-1/plan", json!({}));
    let shown = dashboard.body_of(&page, &route);
    let later = dashboard.post("/trees/fix-2/plan", json!({}));
    assert_eq!(dashboard.refuses(&route, shown), REFUSED);
    dashboard.post(&route, json!({ "expect": [later["fingerprint"]] }));
    world.withy(&format!("wait {convoy}")).ok();
}

#[test]
fn a_template_or_a_group_that_has_changed_is_neither_replaced_nor_deleted() {
    let world = World::new();
    world.repositories("other");
    world.sh("withy template add tidy Tidy; withy group add all .");
    let dashboard = world.dashboard();
    let routes = ["/templates/tidy/remove", "/groups/all/remove"];
    let delete = dashboard.body_of("/launch", routes[0]);
    let whole_group = json!({ "expect": [world.path("app")] });
    let mut save = dashboard.body_of("/launch", "/templates");
    save["text"] = json!("Mine");
    world.sh("withy template add tidy Theirs --replace; withy group add all ../other");
    for (route, body) in [(routes[0], delete), (routes[1], whole_group), ("/templates", save)] {
        assert_eq!(dashboard.refuses(route, body), REFUSED, "{route}");
    }
    assert_eq!(dashboard.get("/templates")[0]["text"], "Theirs");
    dashboard.post(routes[0], dashboard.body_of("/launch", routes[0]));
}

#[test]
fn resume_on_the_page_of_one_job_starts_no_other() {
    let world = World::new();
    for name in ["shown", "other"] {
        let mut launch = world.withy_command(&format!("run -d --name {name} -- true"));
        world.run(launch.env("WITHY_CRASH", "launch.recorded")).exits(99);
    }
    let dashboard = world.dashboard();
    dashboard.post("/resume", dashboard.body_of("/trees/shown", "/resume"));
    world.withy("wait shown").ok();
    assert_eq!(world.entry("other")["job"]["queued_for"]["reason"], "resume");
    dashboard.post("/resume", dashboard.body_of("/", "/resume"));
    world.withy("wait other").ok();
}
