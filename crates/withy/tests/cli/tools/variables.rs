//! What tools are told, and where their caches may be.

use super::{assert_closed, set, setup_script};
use crate::world::World;

#[test]
fn a_turn_its_check_and_its_setup_script_share_servers_with_nobody_else() {
    let mut world = World::new();
    set(&mut world, "GRADLE_OPTS", "-Xmx1g");
    set(&mut world, "MVND_DAEMON_STORAGE", "/mine");
    let show = "echo $MVND_DAEMON_STORAGE $MSBUILDNODEHANDSHAKESALT $SCCACHE_SERVER_UDS";
    setup_script(&world, &format!("{show} > setup.log; mkdir $MVND_DAEMON_STORAGE"));
    let script = format!("{show} > turn.log; rmdir $MVND_DAEMON_STORAGE; echo $GRADLE_OPTS");
    let seen = [("one", ""), ("two", "--no-fence")].map(|(name, fence)| {
        world
            .job(name, &format!("{fence} --check '{show} > check.log'"), &script)
            .ok()
            .says("-Xmx1g ");
        world.sh_in_tree(name, "cmp turn.log setup.log; cmp turn.log check.log; cat turn.log")
    });
    let [one, two] = seen.each_ref().map(|line| Vec::from_iter(line.split(' ')));
    assert!(one.len() == 3 && one.iter().all(|value| !two.contains(value)), "{seen:?}");
    world.withy("exec one -- printenv MVND_DAEMON_STORAGE").ok().says("/mine");
}

#[test]
fn a_child_job_does_not_see_what_its_parent_has_installed() {
    let mut world = World::new();
    set(&mut world, "MAVEN_ARGS", "-B -Dmaven.repo.local=/dev/null/mine");
    let child = "withy run --name child -- sh -c 'echo $MAVEN_ARGS > args.log'";
    world.job("parent", "", &format!("echo $MAVEN_ARGS > args.log; {child}")).ok();
    let [parent, child] = ["parent", "child"].map(|name| {
        let id = world.entry(name)["id"].as_str().unwrap().to_owned();
        world.sh_in_tree(name, "cat args.log").replace(&id, "ID")
    });
    assert_eq!(parent, child);
    assert!(child.starts_with("-B ") && child.ends_with(".tail=/dev/null/mine"), "{child}");
}

#[test]
fn variables_move_caches_but_cannot_open_the_home_or_the_source() {
    let mut world = World::new();
    for (name, path) in [
        ("CARGO_HOME", "user/cargo"),
        ("DENO_DIR", "user/deno"),
        ("UV_CACHE_DIR", "user"),
        ("PIP_CACHE_DIR", "app/cache"),
    ] {
        let path = world.path(path);
        set(&mut world, name, path.to_str().unwrap());
    }
    world.write("user/.rustup/toolchains/stable/bin/rustc", "");
    world
        .job(
            "job",
            "",
            "touch ~/{cargo/registry,deno,.rustup/toolchains}/new; mkdir $PIP_CACHE_DIR",
        )
        .ok();
    assert!(world.tree_path("job").join("cache").is_dir());
    assert_closed(&world, "new cargo/bin/new .rustup/toolchains/stable/bin/rustc ../app/cache/new");
    assert!(!world.path("app/cache").exists());
}
