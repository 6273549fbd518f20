//! Injects a fault at every step of every multi-step operation: a crash, and a full disk.
//!
//! After each fault, recovery gets the same faults. Then nothing may be lost, nothing foreign
//! touched, and nothing left over.

mod direct;
mod full_disk;
mod in_children;
mod land;
mod late_saves;
mod power_cut;
mod private_git;
mod scenarios;
mod scene;

use scenarios::Scenario;
use scene::Scene;

/// The exit code of a process that died at a crash point.
const CRASHED: i32 = 99;

/// Injects a fault at the first point of `scenario`, then afresh at its second, and so on. `inject`
/// runs a command with a fault at a point, and returns whether the command got that far.
fn sweep(scenario: &Scenario, inject: impl Fn(&Scene, &str, usize) -> bool) {
    for point in 0.. {
        let scene = Scene::new();
        let command = (scenario.prepare)(&scene);
        let before = scene.record_before();
        let was_injected = inject(&scene, &command, point);
        let faults_in_recovery = (0..).take_while(|&point| inject(&scene, "ls", point)).count();
        println!(
            "`withy {command}`, with a fault at point {point}, and {faults_in_recovery} times in recovery"
        );

        scene.world.withy("ls").ok().never_says("warning");
        (scenario.check)(&scene, &before, was_injected);
        scene.assert_tidy(&before);
        if !was_injected {
            assert!(point >= scenario.min_points, "only {point} points were passed");
            return;
        }
    }
}

/// A sync that leaves its conflicts to the user says so with its exit code. So does a check that
/// changes the tree.
fn usual_code(command: &str) -> i32 {
    (command.contains("--by-hand") || command.starts_with("check work -- sh -e")).into()
}

fn kill(scene: &Scene, command: &str, point: usize) -> bool {
    let world = &scene.world;
    let run = world.run(world.withy_command(command).env("WITHY_CRASH", point.to_string()));
    println!("{}", run.stderr);
    let has_crashed = run.code == Some(CRASHED);
    assert!(has_crashed || run.code == Some(usual_code(command)), "{run}");
    has_crashed
}

macro_rules! sweeps {
    ($($name:ident: $scenario:ident,)*) => {
        mod killed {
            $(#[test]
            fn $name() {
                super::sweep(&super::scenarios::$scenario, super::kill);
            })*
        }

        mod on_a_full_disk {
            $(#[test]
            fn $name() {
                crate::world::on_a_small_disk(|| super::sweep(&super::scenarios::$scenario, super::full_disk::fill));
            })*
        }
    };
}

sweeps! {
    new: NEW,
    new_from_a_spare: NEW_FROM_A_SPARE,
    adopt: ADOPT,
    warm: WARM,
    snapshot: SNAPSHOT,
    discard: DISCARD,
    restore: RESTORE,
    rewind: REWIND,
    fork: FORK,
    apply: APPLY,
    apply_as_a_merge: MERGE,
    undo: UNDO,
    land: LAND,
    land_undo: LAND_UNDO,
    sync: SYNC,
    conclude: CONCLUDE,
    close: CLOSE,
    gc: GC,
    put_back: PUT_BACK,
    check: CHECK,
}

#[test]
fn a_runner_that_dies_at_any_point_loses_no_work() {
    let mut lost = 0;
    for point in 1.. {
        let scene = Scene::new();
        let before = scene.record_before();
        let world = &scene.world;
        let mut run =
            world.withy_command("run --name job -- sh -c 'echo work > new; touch $WORLD/ran'");
        world.run(run.env("WITHY_CRASH", point.to_string()));
        world.await_quiet();
        let standing = world.states("job");
        if world.path("ran").exists() {
            assert_eq!(world.sh_in_tree("job", "cat new"), "work");
        }
        world.withy("rm job").ok();
        scene.assert_untouched(&before);
        if standing == "succeeded ready changed" {
            break;
        }
        assert!(standing.starts_with("lost "), "{standing}");
        lost += 1;
    }
    assert!(lost >= 10, "only {lost} points were passed");
}
