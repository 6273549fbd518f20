//! What the fence makes in the user's home is gone afterwards, and never in the user's way.

use std::io::Write;

use crate::world::World;

/// A world whose user has several tools and Claude Code, and has never run them.
fn fresh() -> World {
    let world = World::with_gates();
    for program in ["cargo", "go", "npm", "uv", "claude"] {
        world.program(&format!("bin/{program}"), "#!/bin/sh\n");
    }
    world
}

fn listing(world: &World) -> String {
    world.sh("cd; find . | sort")
}

fn start(world: &World, name: &str, then: &str) {
    world.withy(&format!("run -d --name {name} -- sh -ec 'claude; hold {name}; {then}'")).ok();
    world.held_at(name);
}

fn finish(world: &World, name: &str) {
    world.open_gate(name);
    world.withy(&format!("wait {name}")).ok();
}

#[test]
fn a_job_its_check_and_its_setup_script_leave_only_what_they_have_written() {
    let world = fresh();
    let before = listing(&world);
    super::setup_script(&world, "true");
    world.job("idle", "--check true", "claude").ok();
    world.withy("check idle -- true").ok();
    assert_eq!(listing(&world), before);

    world.job("busy", "", "touch ~/.cargo/registry/crate").ok();
    assert_eq!(world.sh("cd; find .cargo | xargs"), ".cargo .cargo/registry .cargo/registry/crate");
}

#[test]
fn the_end_of_a_job_leaves_the_fence_of_another_whole_and_a_killed_one_leaves_nothing_for_good() {
    let world = fresh();
    let before = listing(&world);
    start(&world, "first", "true");
    start(&world, "second", "mkdir ~/.npm/a; rmdir ~/.npm/a; ! touch ~/.claude/settings.json");
    finish(&world, "first");
    finish(&world, "second");
    assert_eq!(listing(&world), before);

    start(&world, "killed", "true");
    world.held_at("killed").parent("-ec").parent("__runner").kill();
    world.withy("wait killed").exits(1);
    world.job("next", "", "true").ok();
    assert_eq!(listing(&world), before);
}

#[test]
fn what_the_user_writes_during_a_job_stays() {
    let world = fresh();
    start(&world, "job", "true");
    world.sh("cd ~/.claude; echo {} > new; mv new settings.json; echo {} > settings.local.json
              touch skills/mine");
    let mut slow_writer = withy_os::file::append(world.path("user/.claude/CLAUDE.md")).unwrap();
    finish(&world, "job");
    slow_writer.write_all(b"Be brief.").unwrap();
    assert_eq!(
        world.sh("cd ~/.claude; cat CLAUDE.md settings*.json | xargs; ls skills"),
        "Be brief.{} {}\nmine"
    );
}

#[test]
fn a_link_to_settings_is_put_back_or_named() {
    let world = fresh();
    world.sh("cd; mkdir dots .claude; echo a | tee dots/{settings.json,CLAUDE.md}; ln -s ~/dots/* .claude");
    let script = "claude; cd ~/.claude; rm CLAUDE.md; sed -i s/a/b/ settings.json";
    world.job("job", "", script).ok().says("has been put back").says("settings.json was replaced");
    assert_eq!(world.sh("cd; cat .claude/CLAUDE.md dots/settings.json"), "a\na");
}

#[test]
fn a_job_that_ruins_the_caches_does_not_keep_the_next_from_starting() {
    let world = fresh();
    let before = listing(&world);
    world.job("rash", "", "claude; cd; rm -rf .[a-z]* || :; chmod -R 0 .[a-z]* || :").ok();
    world.job("next", "", "claude").ok();
    assert_eq!(listing(&world), before);
}

#[test]
fn a_direct_job_can_edit_the_dotfiles_of_its_checkout() {
    let world = World::new();
    world.sh("ln -s $PWD/README.md ~/.readme; ln -s $PWD/src ~/.vim");
    world.job("job", "--direct", "echo new >> README.md; touch src/new").ok();
}
