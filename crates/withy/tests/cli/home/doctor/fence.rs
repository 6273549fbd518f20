//! What `doctor` says of the fence, and what Codex gets where sandboxes do not nest.

use crate::world::World;

/// Makes the kernel deny new user namespaces inside the fence.
fn deny_nesting(world: &World) {
    let real = world.sh("command -v bwrap");
    let script = format!(
        "#!/bin/sh\ncase \" $* \" in ' --help ' | ' --version ') exec {real} \"$@\"; esac\n\
         exec {real} --unshare-user --disable-userns \"$@\"\n"
    );
    world.program("bin/bwrap", &script);
}

#[test]
fn it_says_whether_the_fence_works_and_nests() {
    let world = World::with_gates();
    let support = || {
        let fence = &world.withy("doctor --json").ok().json()["fence"];
        [fence["works"] == true, fence["nests"] == true, fence["hint"].is_string()]
    };
    assert_eq!(support(), [true, true, false]);
    deny_nesting(&world);
    assert_eq!(support(), [true, false, true]);
    world.withy("doctor").ok().says("cannot start inside it: bwrap: ");

    world.program("bin/bwrap", "#!/bin/sh\necho 'No permissions' >&2; exit 1\n");
    assert_eq!(support(), [false, false, true]);
    world.configure("[fence]\nrequired = true");
    world.withy("doctor").exits(1).says("No permissions").says("no job can start");
}

#[test]
fn slow_without_nesting_codex_works_unasked_and_gets_neither_the_network_nor_the_source() {
    let (world, _model) = World::with_agents();
    world.sh("mkdir .agents; touch .agents/kept; git add .; git commit -qm agents");
    deny_nesting(&world);
    world.program(
        "bin/try",
        "#!/bin/sh\ntouch $1 .agents/$1 $WORLD/app/$1\n\
         python3 -c 'import socket; socket.socket().bind((\"127.0.0.1\", 0))' && touch $1-online\n",
    );
    let made = |job| world.sh_in_tree(job, "echo $(find . -name 'it-*' -printf '%P\\n' | sort)");
    let attempt = |verb, name| format!("{verb}: $WORLD/bin/try it-{name}\nSAY: done");

    for (agent, config) in [("exec", "[agents.codex]\nprotocol = 'codex-exec'"), ("codex", "")] {
        world.configure(config);
        let run = format!("run --agent codex --name {agent}");
        world.tell(&run, &attempt("RUN", "plain")).ok().says("sandboxes do not nest here");
        assert_eq!(made(agent), "it-plain");
    }
    world.tell("send codex", &format!("REVIEW: allow\n{}", attempt("ESCALATE", "approved"))).ok();
    assert_eq!(made("codex"), "it-approved it-approved-online it-plain");
    world.tell("run --agent codex --name reader --access read", &attempt("RUN", "read")).ok();
    assert_eq!(made("reader"), "");
    assert_eq!(world.source_status(), "");

    // Its conversation goes on with both sandboxes, once they nest.
    world.sh("rm ../bin/bwrap");
    let again = world.tell("send codex", "RUN: $WORLD/bin/try it-again\nSAY: {tasks}").ok();
    assert_eq!(world.entry("codex")["job"]["answer"], "3", "{again}");
    assert_eq!(made("codex"), "it-again it-approved it-approved-online it-plain");
}

#[test]
fn slow_without_nesting_a_permission_profile_is_never_dropped() {
    let (world, _model) = World::with_agents();
    deny_nesting(&world);
    world.sh(r#"cd $CODEX_HOME; sed -i '1i default_permissions = "mine"' config.toml
        printf '[permissions.mine]\nextends = ":workspace"\n' >> config.toml"#);
    world.tell("run --agent codex --name job", "RUN: touch ran").exits(1).says("`mine` needs");
    assert!(!world.tree_path("job").join("ran").exists());
}
