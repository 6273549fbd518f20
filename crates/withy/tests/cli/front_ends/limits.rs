//! Each stated limit takes what is just within it, and refuses what is just past it.

use crate::world::World;

const MIB: usize = 1 << 20;

fn count_jobs(world: &World) -> usize {
    world.withy("ls --all --json").ok().json().as_array().unwrap().len()
}

#[test]
fn slow_tasks_messages_templates_and_convoys() {
    let (world, _model) = World::with_agents();
    world.write("most", format!("SAY: read\n{}", "x".repeat(MIB - 10)));
    world.write("more", "x".repeat(MIB + 1));
    let piped = |args: &str, file: &str| {
        world.run(world.command("sh").args(["-c", &format!("withy {args} - < ../{file}")]))
    };
    for args in ["run --name job --agent claude", "send job", "template add long"] {
        piped(args, "more").exits(2).says("is larger than 1.0 MiB");
        piped(args, "most").ok();
    }
    world.withy("run --template long --attempts 257").exits(2).says("more than 256 MiB");
    assert_eq!(count_jobs(&world), 1);
}

#[test]
fn attachments_rules_and_reasons() {
    let (world, _model) = World::with_agents();
    let attach = |count| " --attach README.md".repeat(count);
    let rule = |bytes: usize| format!("--allow {:x<bytes$}", "shell:");
    world.write("more", "x".repeat(10 * MIB + 1));
    world.withy("run --attach ../more task").exits(2).says("larger than 10 MiB");
    world.withy(&format!("run {} task", attach(21))).exits(2).says("at most 20 attachments");
    world.withy(&format!("run {} task", rule(1025))).exits(2).says("at most 1,024 bytes");
    assert_eq!(count_jobs(&world), 0);

    let run = format!("run -d --name job --agent claude {} {}", attach(20), rule(1024));
    world.tell(&run, "RUN: touch $WORLD/outside").ok();
    let request = world.request_of("job");
    let deny = format!("deny {} --reason", request["id"].as_str().unwrap());
    world.tell(&deny, &"x".repeat(16 * 1024 + 1)).exits(2).says("longer than 16 KiB");
    world.tell(&deny, &"x".repeat(16 * 1024)).ok();
    world.withy("wait job").ok();
}
