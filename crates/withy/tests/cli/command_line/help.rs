//! The help of `withy` itself.

use crate::world::World;

#[test]
fn every_way_to_the_help_has_the_daily_commands_first() {
    let world = World::empty();
    for (args, code) in [("--help", 0), ("-h", 0), ("help", 0), ("", 2)] {
        let help = world.withy(args).exits(code).never_says("Commands:").never_says("\x1b");
        help.says("<COMMAND>\n\nEvery day:\n  run ").says("\n\nRepair:\n  doctor ").says("--json");
    }
    world.withy("group --help").ok().says("Commands:\n  add ").never_says("Every day");
    world.withy("lss").exits(2).says("unrecognized subcommand");
}
