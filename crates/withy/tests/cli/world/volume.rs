//! Runs a test on a volume of its own, in a mount namespace that ends with it.

use std::path::PathBuf;
use std::process::Command;
use std::{env, thread};

/// The variable that names a directory on the ordinary disk, inside the namespace.
const OUTSIDE: &str = "WITHY_TEST_OUTSIDE";

/// A directory that is not on the test's volume.
pub(crate) fn outside() -> PathBuf {
    env::var_os(OUTSIDE).unwrap().into()
}

/// Runs the calling test with all of its temporary directories on a disk of 64 MiB.
pub(crate) fn on_a_small_disk(test: impl FnOnce()) {
    run_again(
        &["--map-root-user"],
        r#"mount -t tmpfs -o size=64m tmpfs "$TMPDIR" && exec "$@""#,
        test,
    );
}

/// Runs the calling test on a fresh `file_system`, without CAP_SYS_ADMIN. Only root can mount
/// its image.
pub(crate) fn on_file_system(file_system: &str, test: impl FnOnce()) {
    on_an_image(file_system, "loop", "setpriv --bounding-set -sys_admin", test);
}

/// Like [`on_file_system`], on ext4 that writes only when it must. The test may unmount it, and
/// finds its image [`outside`].
pub(crate) fn on_a_disk_image(test: impl FnOnce()) {
    on_an_image("ext4", "loop,commit=600", "", test);
}

fn on_an_image(file_system: &str, options: &str, launcher: &str, test: impl FnOnce()) {
    let test_name = thread::current().name().unwrap().to_owned();
    assert!(test_name.ends_with("_as_root"), "`scripts/test` knows by this suffix what needs root");
    let script = format!(
        r#"image=${OUTSIDE}/image && truncate -s 1G "$image" && mkfs.{file_system} -q "$image" &&
        mount -o {options} "$image" "$TMPDIR" && exec {launcher} "$@""#
    );
    run_again(&[], &script, test);
}

fn run_again(options: &[&str], mount: &str, test: impl FnOnce()) {
    if env::var_os(OUTSIDE).is_some() {
        return test();
    }
    let (disk, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut command = Command::new("unshare");
    command
        .args(options)
        .args(["--mount", "sh", "-c", mount, "sh"])
        .arg(env::current_exe().unwrap());
    command.args(["--show-output", "--exact", thread::current().name().unwrap()]);
    let output = command.env("TMPDIR", disk.path()).env(OUTSIDE, outside.path()).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    println!("In a namespace:\n{said}");
    assert!(output.status.success() && said.contains(" 1 passed"));
}
