//! Where each tool keeps its downloads, apart from `~/.cache`, which is writable as a whole.

use std::env::split_paths;
use std::path::PathBuf;

use super::cache::Cache;
use super::cache::Part::{Dir, IgnoreFile, Installs, Lock};
use super::settings::setting;
use super::{Places, java};

/// Variables that move a cache out of `~/.cache` or the project.
const MOVED_BY: &[&str] = &[
    "BAZELISK_HOME",
    "COMPOSER_CACHE_DIR",
    "COREPACK_HOME",
    "COURSIER_CACHE",
    "CYPRESS_CACHE_FOLDER",
    "DENO_DIR",
    "GOLANGCI_LINT_CACHE",
    "GOTMPDIR",
    "MYPY_CACHE_DIR",
    "NUGET_HTTP_CACHE_PATH",
    "PDM_CACHE_DIR",
    "PLAYWRIGHT_BROWSERS_PATH",
    "PRE_COMMIT_HOME",
    "PUPPETEER_CACHE_DIR",
    "RUFF_CACHE_DIR",
    "SCCACHE_DIR",
    "TURBO_CACHE_DIR",
    "YARN_CACHE_FOLDER",
    "ZIG_GLOBAL_CACHE_DIR",
];

pub(super) fn caches(places: &Places<'_>) -> Vec<Cache> {
    let moved = MOVED_BY.iter().map(|name| Cache::new(&[], None).or_in(places, name));
    let known = [javascript, python, rust, go, jvm, others].map(|language| language(places));
    known.into_iter().flatten().chain(moved).collect()
}

fn below(dir: Option<PathBuf>, path: &str) -> Option<PathBuf> {
    Some(dir?.join(path))
}

fn npmrc(places: &Places<'_>) -> Option<PathBuf> {
    let named = ["npm_config_userconfig", "NPM_CONFIG_USERCONFIG"].map(|it| places.variable(it));
    named.into_iter().flatten().next().or_else(|| places.in_home(".npmrc"))
}

/// One of pnpm's directories. An XDG variable counts on macOS too.
fn pnpm_dir(places: &Places<'_>, variable: &str, linux: &str, macos: &str) -> Option<PathBuf> {
    let default = if cfg!(target_os = "macos") { macos } else { linux };
    below(places.variable_or(variable, default), "pnpm")
}

fn pnpm_home(places: &Places<'_>) -> Option<PathBuf> {
    let default = || pnpm_dir(places, "XDG_DATA_HOME", ".local/share", "Library");
    places.variable("PNPM_HOME").or_else(default)
}

pub(super) fn pnpm_store(places: &Places<'_>) -> Option<PathBuf> {
    let config = pnpm_dir(places, "XDG_CONFIG_HOME", ".config", "Library/Preferences");
    let names = ["pnpm_config_store_dir", "npm_config_store_dir"];
    let mut names = names.into_iter().flat_map(|name| [name.into(), name.to_uppercase()]);
    names
        .find_map(|name| places.variable(&name))
        .or_else(|| setting(places, below(config.clone(), "config.yaml"), "storeDir"))
        .or_else(|| setting(places, npmrc(places), "store-dir"))
        .or_else(|| setting(places, below(config, "rc"), "store-dir"))
        .or_else(|| below(pnpm_home(places), "store"))
}

fn javascript(places: &Places<'_>) -> Vec<Cache> {
    const PNPM: &[&str] = &["pnpm", "corepack"];
    let npm = places
        .variable("NPM_CONFIG_CACHE")
        .or_else(|| setting(places, npmrc(places), "cache"))
        .or_else(|| places.in_home(".npm"));
    let yarn = setting(places, places.in_home(".yarnrc.yml"), "globalFolder")
        .or_else(|| below(places.variable("XDG_DATA_HOME"), "yarn/berry"))
        .or_else(|| places.in_home(".yarn/berry"));
    let bun = below(places.variable_or("BUN_INSTALL", ".bun"), "install/cache");
    vec![
        Cache::new(&["npm"], npm).or_in(places, "npm_config_cache"),
        Cache::new(PNPM, pnpm_store(places)),
        Cache::new(&["pnpm"], below(places.state(), "pnpm")),
        // The versions of itself that projects ask for.
        Cache::new(PNPM, pnpm_home(places))
            .or_in(places, "PNPM_HOME")
            .only(&[Dir(".tools"), Dir("package-manager-store")]),
        // Not its variable, which is the directory of installed programs for Yarn 1.
        Cache::new(&["yarn"], yarn),
        Cache::new(&[], places.variable("YARN_GLOBAL_FOLDER")).only(&[
            Dir("cache"),
            Dir("index"),
            Dir("metadata"),
        ]),
        Cache::new(&["bun"], bun).or_in(places, "BUN_INSTALL_CACHE_DIR"),
    ]
}

fn python(places: &Places<'_>) -> Vec<Cache> {
    let configured = |file, key| setting(places, below(places.config(), file), key);
    vec![
        Cache::new(&["uv"], configured("uv/uv.toml", "cache-dir")).or_in(places, "UV_CACHE_DIR"),
        Cache::new(&["uv"], below(places.data(), "uv/python"))
            .or_in(places, "UV_PYTHON_INSTALL_DIR")
            .only(&[Installs("")]),
        // `uvx` locks the installed tools before it looks for one.
        Cache::new(&["uv"], below(places.data(), "uv/tools"))
            .or_in(places, "UV_TOOL_DIR")
            .only(&[Lock(".lock"), IgnoreFile]),
        Cache::new(&["pip", "pip3"], configured("pip/pip.conf", "cache-dir"))
            .or_in(places, "PIP_CACHE_DIR"),
        // The user's environments are beside these.
        Cache::new(&["poetry"], configured("pypoetry/config.toml", "cache-dir"))
            .or_in(places, "POETRY_CACHE_DIR")
            .only(&[Dir("cache"), Dir("artifacts")]),
    ]
}

fn rust(places: &Places<'_>) -> Vec<Cache> {
    vec![
        Cache::new(&["cargo"], places.in_home(".cargo")).or_in(places, "CARGO_HOME").only(&[
            Dir("registry"),
            Dir("git"),
            Lock(".package-cache"),
            Lock(".package-cache-mutate"),
        ]),
        Cache::new(&[], places.in_home(".rustup")).or_in(places, "RUSTUP_HOME").only(&[
            Dir("downloads"),
            Dir("tmp"),
            Dir("update-hashes"),
            Installs("toolchains"),
        ]),
    ]
}

fn go(places: &Places<'_>) -> Vec<Cache> {
    let (config, cache) = if cfg!(target_os = "macos") {
        (places.in_home("Library/Application Support"), places.in_home("Library/Caches"))
    } else {
        (places.config(), places.cache())
    };
    let file = places.variable("GOENV").or_else(|| below(config, "go/env"));
    let value = |name| places.variable(name).or_else(|| setting(places, file.clone(), name));
    let path = value("GOPATH").and_then(|list| split_paths(&list).next());
    let path = path.or_else(|| places.in_home("go"));
    let modules = value("GOMODCACHE").or_else(|| below(path.clone(), "pkg/mod"));
    let builds = value("GOCACHE").or_else(|| below(cache, "go-build"));
    vec![
        Cache::new(&["go"], path).named("GOPATH").only(&[Dir("pkg/sumdb")]),
        Cache::new(&["go"], modules).named("GOMODCACHE"),
        Cache::new(&["go"], builds).named("GOCACHE"),
    ]
}

fn jvm(places: &Places<'_>) -> Vec<Cache> {
    let in_home = |path| below(java::home(places), path);
    let gradle = java::property(places, "gradle.user.home").or_else(|| in_home(".gradle"));
    vec![
        Cache::new(&["mvn", "mvnw", "mvnd", "lein", "clojure"], java::maven_repository(places)),
        Cache::new(&["mvnw"], below(places.variable_or("MAVEN_USER_HOME", ".m2"), "wrapper")),
        Cache::new(&["gradle", "gradlew"], gradle).or_in(places, "GRADLE_USER_HOME").only(&[
            Dir(".tmp"),
            Dir("caches"),
            Dir("jdks"),
            Dir("native"),
            Dir("notifications"),
            Dir("workers"),
            Dir("wrapper"),
            // Those of common plugins.
            Dir("android"),
            Dir("build-scan-data"),
            Dir("kotlin-profile"),
            Dir("nodejs"),
            Dir("yarn"),
        ]),
        Cache::new(&[], in_home(".konan")).or_in(places, "KONAN_DATA_DIR"),
        Cache::new(&["sbt"], in_home(".ivy2")).only(&[Dir("cache"), Lock(".sbt.ivy.lock")]),
        Cache::new(&["sbt"], in_home(".sbt")).only(&[
            Dir("boot"),
            Dir("launchers"),
            Dir("1.0/server"),
            Dir("1.0/staging"),
            Dir("1.0/zinc"),
        ]),
        // sbt compiles the user's global plugins in place.
        Cache::new(&[], in_home(".sbt/1.0/plugins")).only(&[Dir("target"), Dir("project/target")]),
    ]
}

fn others(places: &Places<'_>) -> Vec<Cache> {
    let composer = below(places.variable_or("COMPOSER_HOME", ".composer"), "cache");
    let bundler = below(places.variable_or("BUNDLE_USER_HOME", ".bundle"), "cache");
    vec![
        // Each version of the SDK fails unless it can leave a marker of its first run.
        Cache::new(&["dotnet"], places.in_home(".dotnet")).only(&[Installs("")]),
        Cache::new(&["dotnet"], places.in_home(".nuget/packages")).or_in(places, "NUGET_PACKAGES"),
        Cache::new(&["dotnet"], places.in_home(".nuget/NuGet")).only(&[Installs("")]),
        Cache::new(&["dotnet"], places.in_home(".templateengine")),
        Cache::new(&["dotnet"], below(places.data(), "NuGet")),
        Cache::new(&[], composer),
        Cache::new(&["bundle"], bundler).or_in(places, "BUNDLE_USER_CACHE"),
        Cache::new(&[], places.in_home(".gem/specs")).or_in(places, "GEM_SPEC_CACHE"),
        Cache::new(&[], places.in_home(".ccache")).or_in(places, "CCACHE_DIR"),
    ]
}
