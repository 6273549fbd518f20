//! The dashboard in a real browser. The steps are in `tests/browser`.

use crate::world::World;

#[test]
fn an_agent_is_launched_approved_reviewed_applied_removed_and_restored() {
    let (world, _model) = World::with_agents();
    world.dashboard().browse("journey.js", &[]);
}

#[test]
fn pages_follow_what_happens_elsewhere_until_it_quits() {
    let (world, _model) = World::with_agents();
    let dashboard = world.dashboard();
    dashboard.browse("live.js", &[]);
    dashboard.server.finish().ok();
}

#[test]
fn a_server_on_another_port_gets_no_secret() {
    let world = World::new();
    world.tree("private", "true");
    world.dashboard().browse("session.js", &[]);
}

#[test]
fn no_button_slides_under_the_pointer() {
    let (world, _model) = World::with_agents();
    world.dashboard().browse("steady.js", &[]);
}

#[test]
fn apply_lands_the_diff_that_was_drawn() {
    let world = World::new();
    world.job("fix", "", "echo first > README.md").ok();
    world.await_quiet();
    world.dashboard().browse("drawn.js", &[]);
}

#[test]
fn a_failed_check_and_an_unsaved_file_each_need_consent() {
    let (world, _model) = World::with_agents();
    world.configure("[snapshots]\nignored-budget = '4KiB'");
    world.job("red", "--check false", "touch red").exits(1);
    world.await_quiet();
    world.dashboard().browse("risks.js", &[]);
}

#[test]
fn groups_convoys_and_trees_are_managed() {
    let world = World::new();
    world.repositories("one two");
    world.dashboard().browse("upkeep.js", &[]);
}

#[test]
fn every_page_is_accessible_and_keeps_text_as_text() {
    let (world, _model) = World::with_agents();
    let convoy = world.run(&mut world.browser_command("scene")).ok().stdout;
    let directory = std::env::var("WITHY_TEST_SCREENSHOTS").unwrap_or_default();
    let environment = [("CONTEST", convoy.trim().into()), ("SCREENSHOTS", directory)];
    world.dashboard().browse("tour.js", &environment);
}
