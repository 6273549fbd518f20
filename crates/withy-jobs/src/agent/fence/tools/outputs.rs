//! Keeping what tools install and build for a tree out of what the user's builds read.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use withy_os::Environment;
use withy_store::TreeRecord;

use super::settings::setting;
use super::{Places, catalog, java};

/// Sends to `own` what would go to a directory of the user's.
pub(super) fn separate(
    places: &Places<'_>,
    tree: &TreeRecord,
    own: &Path,
    environment: &mut Environment,
) {
    for cache in catalog::caches(places) {
        cache.moved_to_tree(places, tree).inspect(|(name, dir)| environment.set(*name, dir));
    }
    // It would use the cache in the repository's main checkout.
    environment.set_default("TURBO_CACHE_DIR", ".turbo/cache");
    // An edit of a hard-linked dependency would also change the user's copy. macOS clones.
    if !cfg!(target_os = "macos") {
        environment.set_default("UV_LINK_MODE", "copy");
    }
    // Its temporary directory and its toolchains are separate mounts in the fence.
    environment.set_default("RUSTUP_PERMIT_COPY_RENAME", "1");
    // pnpm notes the version that a project asks for among the global packages.
    environment.set("pnpm_config_global_dir", own.join("pnpm"));
    pnpm(places, tree, environment);
    cargo(places, tree, own, environment);
    maven(places, tree, own, environment);
}

/// pnpm cannot link from its store into the fence, and would start another store in the tree.
fn pnpm(places: &Places<'_>, tree: &TreeRecord, environment: &mut Environment) {
    let Some(store) = catalog::pnpm_store(places).filter(|_| cfg!(unix)) else { return };
    // Before version 11 it reads npm's variables, and npm warns of those that it does not know.
    let has = |file| tree.path.join(file).exists();
    let is_used = has("pnpm-lock.yaml") || (!has("package-lock.json") && places.has("pnpm"));
    for prefix in ["pnpm_config"].into_iter().chain(is_used.then_some("npm_config")) {
        environment.set(format!("{prefix}_store_dir"), &store);
        environment.set_default(&format!("{prefix}_package_import_method"), "clone-or-copy");
    }
}

/// A target directory for all projects would let a job overwrite the user's programs, and test
/// another tree's.
fn cargo(places: &Places<'_>, tree: &TreeRecord, own: &Path, environment: &mut Environment) {
    let config = places.variable_or("CARGO_HOME", ".cargo").map(|home| home.join("config.toml"));
    let is_shared = |dir: PathBuf| !dir.starts_with(&tree.path);
    let target = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"].map(|name| places.variable(name));
    let target = target.into_iter().flatten().next();
    if target.or_else(|| setting(places, config, "target-dir")).is_some_and(is_shared) {
        environment.set("CARGO_TARGET_DIR", own.join("cargo"));
    }
}

/// Gives the tree a local repository in front of the user's, for what `mvn install` makes. Maven
/// can chain them since 3.9, which is also the first version to read `MAVEN_ARGS`.
fn maven(places: &Places<'_>, tree: &TreeRecord, own: &Path, environment: &mut Environment) {
    let has_its_own = ["maven.config", "jvm.config"].iter().any(|name| {
        withy_os::file::read_to_string(tree.path.join(".mvn").join(name))
            .is_ok_and(|text| text.contains("maven.repo.local="))
    });
    let Some(shared) = java::maven_repository(places).filter(|_| !has_its_own) else { return };
    let given = environment.get("MAVEN_ARGS").and_then(OsStr::to_str).unwrap_or_default();
    let given = java::users_arguments(given).to_owned();
    let mut tail = vec![shared.display().to_string()];
    tail.extend(java::values(Some(given.as_ref()), "maven.repo.local.tail").pop());

    let mut arguments = vec![given, java::MARK.into()];
    for (property, variable, mut value) in [
        ("maven.repo.local", "MAVEN_TREE_REPOSITORY", own.join("maven").display().to_string()),
        ("maven.repo.local.tail", "MAVEN_USER_REPOSITORY", tail.join(",")),
    ] {
        // The arguments are split at spaces, whatever the quotes.
        if value.contains(char::is_whitespace) {
            environment.set(variable, value);
            value = format!("${{env.{variable}}}");
        }
        arguments.push(format!("-D{property}={value}"));
    }
    environment.set("MAVEN_ARGS", arguments.join(" ").trim_start());
}
