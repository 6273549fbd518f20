//! Cargo and sccache.

use std::path::Path;

use serde_json::json;

use super::registry::serve;
use super::{assert_closed, commit, set, world_with};
use crate::world::World;

fn manifest(name: &str) -> String {
    format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n")
}

#[test]
fn slow_cargo_fetches_builds_and_tests() {
    let mut world = World::new();
    world.prepend_path(Path::new(env!("CARGO")).parent().unwrap());
    world.write("greeting-1.0.0/Cargo.toml", manifest("greeting"));
    world.write("greeting-1.0.0/src/lib.rs", "pub const TEXT: &str = \"hello\";");
    let pack = "mkdir registry; tar czf registry/greeting greeting-1.0.0; sha256sum registry/*";
    let sum = world.sh_in("", pack);
    let url = serve(world.path("registry"));
    world.write("registry/config.json", json!({"dl": format!("{url}/{{crate}}")}).to_string());
    let entry = json!({"name": "greeting", "vers": "1.0.0", "deps": [], "cksum": sum[..64], "features": {}});
    world.write("registry/gr/ee/greeting", entry.to_string());
    world.write("cloned/Cargo.toml", manifest("cloned"));
    world.write("cloned/src/lib.rs", "");
    world.sh_in("cloned", "git init -q; git add .; git commit -qm cloned");

    let config = format!(
        "[registries.own]\nindex = 'sparse+{url}/'\n[build]\ntarget-dir = '{}'\n",
        world.path("user/target").display()
    );
    world.write("user/.cargo/config.toml", config);
    let dependencies = format!(
        "[dependencies]\ngreeting = {{ version = '1', registry = 'own' }}\ncloned.git = 'file://{}'",
        world.path("cloned").display()
    );
    world.write("app/Cargo.toml", manifest("app") + &dependencies);
    world.write(
        "app/src/main.rs",
        "fn main() {} #[test] fn t() { assert!(greeting::TEXT == \"hello\") }",
    );
    commit(&world, "target");

    // Without its lock, Cargo would race with the user's.
    let script = "cargo build; cargo test; test -w ~/.cargo/.package-cache";
    world.job("job", "", script).ok().says("1 passed").never_says("warning");
    assert!(!world.path("user/target").exists());
    world.sh("cargo fetch --offline");
    assert_closed(&world, ".cargo/{config.toml,credentials.toml,bin/new} target/new");
}

#[test]
#[ignore = "needs sccache"]
fn slow_each_job_has_its_own_sccache_server_and_the_same_cache() {
    let mut world = world_with(&["sccache"]);
    let socket = world.path("socket");
    set(&mut world, "SCCACHE_SERVER_UDS", socket.to_str().unwrap());
    set(&mut world, "SCCACHE_IDLE_TIMEOUT", "60");
    world.write("app/a.c", "int a;\n");
    commit(&world, "a.o");
    world.sh("sccache --start-server");
    let compile = "sccache cc -c a.c -o a.o; sccache --show-stats | tr -s ' '";
    let first = world.job("first", "", compile);
    let second = world.job("second", "--no-fence", compile);
    let users = world.sh("sccache --stop-server | tr -s ' '");
    first.ok().says("Compile requests 1").says("Cache misses 1");
    second.ok().says("Compile requests 1").says("Cache hits 1");
    assert!(users.contains("Compile requests 0"), "{users}");
}
