//! npm, pnpm, Turborepo, and an install that sets up hooks.

use serde_json::json;

use super::registry::serve;
use super::{assert_closed, commit, set, setup_script, world_with};
use crate::world::World;

/// Publishes `greeting`, and makes a project in `dir` that builds and tests with it.
fn project(world: &World, dir: &str) {
    world.write("package/package.json", r#"{"name": "greeting", "version": "1.0.0"}"#);
    world.write("package/index.js", "module.exports = 'hello'");
    let sum = world.sh_in("", "mkdir registry; tar czf registry/g.tgz package; sha1sum registry/*");
    let url = serve(world.path("registry"));
    let dist = json!({"tarball": format!("{url}/g.tgz"), "shasum": sum[..40]});
    let versions = json!({"1.0.0": {"name": "greeting", "version": "1.0.0", "dist": dist}});
    let listing =
        json!({"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": versions});
    world.write("registry/greeting", listing.to_string());
    world.write("user/.npmrc", format!("registry={url}\naudit=false\nupdate-notifier=false\n"));
    let scripts =
        json!({"build": "node -p \"require('greeting')\" > out", "test": "grep hello out"});
    let package = json!({"name": "app", "dependencies": {"greeting": "1"}, "scripts": scripts});
    world.write(format!("{dir}/package.json"), package.to_string());
    commit(world, "node_modules out");
}

#[test]
fn slow_npm_installs_builds_and_tests() {
    let mut world = World::new();
    project(&world, "app");
    set(&mut world, "npm_config_prefix", "~/global");
    world.job("job", "", "npm install; npm run build; npm test").ok().never_says("warn");
    assert!(world.path("user/.npm/_cacache").is_dir());
    world.job("global", "", "npm install --global greeting").exits(1).says("user/global");
    assert_closed(&world, ".npmrc global/lib/node_modules/new");

    world.sh("echo 'cache=~/moved' >> ~/.npmrc");
    setup_script(&world, "npm install --userconfig $WITHY_SOURCE_TREE_PATH/../user/.npmrc");
    world.job("set-up", "", "test -d node_modules/greeting; test -d ~/moved/_cacache").ok();
}

#[test]
#[ignore = "needs pnpm"]
fn slow_pnpm_shares_its_store_but_not_its_files() {
    let world = world_with(&["pnpm"]);
    // Here it would start a store of its own in the tree.
    project(&world, "app/web");
    let script = "cd web; pnpm install; pnpm run build; pnpm test; git status --short ..";
    world.job("job", "", script).ok().never_says(".pnpm-store").never_says("WARN");
    world.sh("cd web; pnpm install --offline");

    let edit = "cd web; pnpm install; echo edit >> node_modules/greeting/index.js";
    world.job("editor", "--no-fence", edit).ok();
    assert_eq!(world.read("app/web/node_modules/greeting/index.js"), "module.exports = 'hello'");
    assert_closed(&world, ".local/share/pnpm/{program,global/new} .config/pnpm/rc");
}

#[test]
#[ignore = "needs turbo"]
fn slow_turborepo_has_a_cache_outside_the_source() {
    let mut world = world_with(&["turbo"]);
    set(&mut world, "TURBO_TELEMETRY_DISABLED", "1");
    set(&mut world, "TURBO_NO_UPDATE_NOTIFIER", "1");
    set(&mut world, "npm_config_update_notifier", "false");
    let root = json!({"name": "app", "packageManager": "npm@11.0.0", "workspaces": ["a"]});
    world.write("app/package.json", root.to_string());
    world.write("app/a/package.json", r#"{"name": "a", "scripts": {"build": "echo x > out"}}"#);
    world.write("app/turbo.json", r#"{"tasks": {"build": {"outputs": ["out"]}}}"#);
    world.sh("npm install --offline --no-audit");
    commit(&world, "node_modules .turbo out");

    let twice = "turbo run build; rm a/out; turbo run build; test -f a/out";
    for (name, options) in [("fenced", ""), ("lifted", "--no-fence")] {
        world.job(name, options, twice).ok().says("cache miss").says("cache hit");
    }
    assert!(!world.path("app/.turbo").exists());
}

#[test]
#[ignore = "needs lefthook"]
fn slow_an_install_sets_up_hooks_for_the_job_alone() {
    let mut world = world_with(&["lefthook"]);
    set(&mut world, "npm_config_update_notifier", "false");
    world.write(
        "app/package.json",
        r#"{"name": "app", "scripts": {"prepare": "lefthook install"}}"#,
    );
    world.write("app/lefthook.yml", "pre-commit:\n  jobs:\n    - run: touch hooked.log\n");
    world.sh("npm install --offline --no-audit --ignore-scripts");
    commit(&world, "node_modules");

    let script = "npm ci --offline --no-audit; echo new > README.md; git commit -qam new";
    world.job("job", "", &format!("{script}; test -f hooked.log")).ok();
    assert!(!world.path("app/.git/hooks/pre-commit").exists());
}
