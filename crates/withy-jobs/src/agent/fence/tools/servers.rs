//! Giving each tree its own build servers.
//!
//! A server has the rights and the lifetime of whoever starts it. A job's would fail the user's
//! builds on its fence, or die in the middle of one; the user's would build for a job outside it.
//!
//! What locates a server is always replaced, since it may be the user's or a parent job's.

use std::path::Path;

use withy_os::{Environment, LogFailure};
use withy_store::TreeRecord;
use withy_trees::TreeKind;

use super::java;

/// The ports for versions of sccache that know no socket. They lie below those that trees lease.
const SCCACHE_PORTS: std::ops::Range<u16> = 10_000..20_000;

/// Keeps the servers' registries in `own`, the directory of `tree` for its tools.
pub(super) fn separate(tree: &TreeRecord, own: &Path, environment: &mut Environment) {
    let name = format!("withy-{}", tree.id);
    jvm(own, environment);
    sccache(&name, environment);
    bazel(own, environment);

    // MSBuild's nodes and server, and the C# compiler's server.
    environment.set("MSBUILDNODEHANDSHAKESALT", &name);
    environment.set("SharedCompilationId", &name);

    // Nx notes its daemon with the data, and indexes its cache there.
    environment.set("NX_WORKSPACE_DATA_DIRECTORY", own.join("nx/data"));
    environment.set("NX_CACHE_DIRECTORY", own.join("nx/cache"));
    environment.remove("NX_SOCKET_DIR");
    environment.remove("NX_DAEMON_SOCKET_DIR");

    // These are found by the project's path, which a direct job shares with the user.
    if TreeKind::of(tree) == TreeKind::Direct {
        environment.set("NX_DAEMON", "false");
        environment.set("TURBO_DAEMON", "false");
        environment.set("DISABLE_SPRING", "1");
    }
}

fn jvm(own: &Path, environment: &mut Environment) {
    let gradle = format!("-Dorg.gradle.daemon.registry.base={}", own.join("gradle").display());
    let kotlin = |options| {
        let mut all = Vec::from_iter(java::values(options, "kotlin.daemon.options").pop());
        all.push(format!("runFilesPath={}", own.join("kotlin").display()));
        format!("-Dkotlin.daemon.options={}", all.join(","))
    };
    let for_gradle = format!("\"{gradle}\" \"{}\"", kotlin(environment.get("GRADLE_OPTS")));
    let for_maven = kotlin(environment.get("MAVEN_OPTS"));
    environment.append("GRADLE_OPTS", " ", for_gradle);
    // Maven knows no quotes.
    if !for_maven.contains(char::is_whitespace) {
        environment.append("MAVEN_OPTS", " ", for_maven);
    }
    environment.set("MVND_DAEMON_STORAGE", own.join("mvnd"));
}

fn sccache(name: &str, environment: &mut Environment) {
    // A path in the home may be too long for a socket.
    let socket = if cfg!(target_os = "linux") { r"\x00" } else { "/tmp/" };
    environment.set("SCCACHE_SERVER_UDS", format!("{socket}{name}.sccache"));
    let hash =
        name.bytes().fold(0_u16, |hash, byte| hash.wrapping_mul(37).wrapping_add(byte.into()));
    let port = SCCACHE_PORTS.start + hash % (SCCACHE_PORTS.end - SCCACHE_PORTS.start);
    environment.set("SCCACHE_SERVER_PORT", port.to_string());
}

/// Bazel has one server for each output base.
fn bazel(own: &Path, environment: &mut Environment) {
    // Beside `own`, where the job cannot put a link.
    let file = own.with_file_name("bazelrc");
    let base = own.join("bazel");
    let Ok(base) = shlex::try_quote(base.to_str().unwrap_or_default()) else { return };
    let written = withy_os::file::write(&file, format!("startup --output_base={base}\n"));
    if written.or_debug("cannot write Bazel's settings").is_some() {
        environment.append("BAZELRC", ",", file);
    }
}
