//! The README's first job.

use insta::assert_snapshot;

use crate::world::World;

#[test]
fn a_command_goes_from_run_to_applied_change() {
    let world = World::new();
    assert_snapshot!(world.withy("run -- sed -i s/old/new/ README.md").normalized(), @r"
    exit 0
    --- stdout
    sed succeeded, with changes (Ns)
      README.md | +1 -1
      1 file changed, +1 -1

      withy diff sed   # review the changes
      withy apply sed  # bring them into your checkout
    --- stderr
    withy: sed starts on the branch withy/sed, from COMMIT
    withy: working in $WORLD/home/trees/app-HASH/sed
    withy: saved the changes as COMMIT
    withy: succeeded
    ");
    assert_eq!(world.read("app/README.md"), "old\n");
    world.withy("diff sed").ok().says("-old\n+new\n");
    world.withy("apply sed").ok();
    assert_eq!(world.read("app/README.md"), "new\n");
    assert_eq!(world.sh("git status --short"), " M README.md");
}
