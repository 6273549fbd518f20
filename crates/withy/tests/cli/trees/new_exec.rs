//! `withy new --exec`.

use crate::world::World;

#[test]
fn the_program_has_the_terminal_and_keeps_its_tree_from_removal() {
    let world = World::with_gates();
    world.program(
        "user/agent",
        "#!/bin/sh\ntrap 'echo interrupted' INT; test -t 0 && echo \"$WITHY_NAME got $*\"
         until read -r line; do :; done; echo \"$line\" > note; cd /; hold away; exit 7",
    );
    world.configure("[agents.mine]\nprogram = '~/agent'\nargs = ['--acp']");
    let mut terminal = world.on_terminal("exec withy new spike --exec mine -- --model big");
    terminal.await_output("spike got --model big");
    terminal.type_keys("\x03");
    terminal.await_output("interrupted");
    terminal.type_keys("typed\n");
    world.held_at("away");
    world.withy("rm spike").exits(3).says("`withy exec` is running in it");
    world.open_gate("away");
    terminal.finish().exits(7).says("spike stays");
    assert_eq!(world.sh_in_tree("spike", "cat note"), "typed");
    world.withy("rm spike").ok();
}

#[test]
fn no_tree_is_made_for_a_program_that_is_not_there() {
    let world = World::new();
    world.withy("new one --exec 'sh -c true'").exits(2).says("arguments go after `--`");
    world.withy("new one -- true").exits(2).says("--exec");
    world.withy("new one --exec true --json").exits(2);
    assert_eq!(world.withy("ls --all --json").ok().json(), serde_json::json!([]));

    world.sh("printf '#!/bin/sh\\necho ran' > own; chmod +x own; git add .; git commit -qm own");
    assert_eq!(world.withy("new one --exec ./own").ok().stdout, "ran\n");
    world.withy("new -- two").ok().says("made two");
}
