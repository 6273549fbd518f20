//! Whether the user namespaces that bubblewrap needs are there, and how to get them.

use std::fs;
use std::path::Path;
use std::time::Duration;

use crate::{Cancel, Child, Environment, Exit, Fence};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

const APPARMOR_RESTRICTS: &str = "proc/sys/kernel/apparmor_restrict_unprivileged_userns";
const CONTAINER_SIGNS: [&str; 3] = [".dockerenv", "run/.containerenv", "run/secrets/kubernetes.io"];

const CONTAINER_ADVICE: &str = "allow this container user namespaces and mounts; for Docker: \
    `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`";

/// How to install bubblewrap, by an `ID` or `ID_LIKE` of `/etc/os-release`.
const INSTALLERS: [(&str, &str); 7] = [
    ("alpine", "apk add"),
    ("arch", "pacman -S"),
    ("debian", "apt install"),
    ("fedora", "dnf install"),
    ("gentoo", "emerge"),
    ("suse", "zypper install"),
    ("ubuntu", "apt install"),
];

/// Starts a sandbox like Codex's inside `fence`, and returns the reason if that fails.
#[tracing::instrument(level = "debug", skip_all)]
pub fn probe_nesting(fence: &Fence, environment: &Environment) -> Result<(), String> {
    let mut command = fence.command(environment, "bwrap");
    command.args(["--unshare-user", "--unshare-pid", "--unshare-net", "--ro-bind", "/", "/"]);
    command.arg(environment.shell()).args(["-c", ""]);
    match Child::ask(command, &Cancel::default().within(PROBE_TIMEOUT)) {
        Ok((Some(Exit::Code(0)), ..)) => Ok(()),
        Ok((_, _, stderr)) => Err(stderr.trim().into()),
        Err(error) => Err(error.to_string()),
    }
}

/// What to do on this system if the fence does not work.
pub fn fence_advice(environment: &Environment) -> String {
    let system = System("/".as_ref());
    if Fence::is_installed(environment) { system.to_allow().into() } else { system.to_install() }
}

/// What to do on this system if the fence works, but no sandbox starts inside it.
pub fn nesting_advice() -> Option<&'static str> {
    Some(System("/".as_ref()).to_nest())
}

/// The root directory of a system.
struct System<'a>(&'a Path);

impl System<'_> {
    fn to_install(&self) -> String {
        let release = self.read("etc/os-release");
        let ids = release.lines().filter_map(|line| line.split_once('='));
        let ids = ids.filter(|(key, _)| ["ID", "ID_LIKE"].contains(key));
        let mut ids = ids.flat_map(|(_, ids)| ids.split(['"', '\'', ' ']));
        match ids.find_map(|id| INSTALLERS.iter().find(|(known, _)| *known == id)) {
            Some((_, installer)) => format!("run `sudo {installer} bubblewrap`"),
            None => Fence::SETUP_HINT.into(),
        }
    }

    fn to_allow(&self) -> &'static str {
        if self.read("proc/sys/user/max_user_namespaces") == "0" {
            "run `sudo sysctl user.max_user_namespaces=15000`, and keep that in /etc/sysctl.d"
        } else if self.read("proc/sys/kernel/unprivileged_userns_clone") == "0" {
            "run `sudo sysctl kernel.unprivileged_userns_clone=1`, and keep that in /etc/sysctl.d"
        } else if self.is_container() {
            CONTAINER_ADVICE
        } else if self.read(APPARMOR_RESTRICTS) == "1" {
            "AppArmor restricts user namespaces, so give bubblewrap its profile: run `sudo apt \
             install apparmor-profiles && sudo cp \
             /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d && sudo \
             apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`"
        } else {
            "allow bubblewrap to create user namespaces, and start Withy outside any sandbox"
        }
    }

    fn to_nest(&self) -> &'static str {
        if self.is_container() {
            CONTAINER_ADVICE
        } else if self.read(APPARMOR_RESTRICTS) == "1" {
            "replace AppArmor's profile bwrap-userns-restrict by `profile bwrap /usr/bin/bwrap \
             flags=(unconfined) { userns, }`; any program can then get a user namespace through \
             bubblewrap"
        } else {
            "raise the `user.max_*_namespaces` of `sysctl`, and use a bubblewrap that is not setuid"
        }
    }

    fn is_container(&self) -> bool {
        CONTAINER_SIGNS.iter().any(|sign| self.0.join(sign).exists())
    }

    /// The trimmed text of a file, which is empty if that is missing.
    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.0.join(path)).unwrap_or_default().trim().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn system_with(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        root
    }

    #[test]
    fn the_installer_is_that_of_the_distribution() {
        for (release, advice) in [
            ("ID=linuxmint\nID_LIKE=\"ubuntu debian\"", "apt install bubblewrap"),
            ("ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"", "dnf install bubblewrap"),
            ("ID=\"opensuse-leap\"\nID_LIKE=\"suse opensuse\"", "zypper install bubblewrap"),
            ("NAME=\"Not arch\"\nID=nixos", "install bubblewrap, and"),
        ] {
            let root = system_with(&[("etc/os-release", release)]);
            assert!(System(root.path()).to_install().contains(advice), "{release}");
        }
    }

    #[test]
    fn the_advice_names_what_denies_the_namespace() {
        let max = "proc/sys/user/max_user_namespaces";
        let clone = "proc/sys/kernel/unprivileged_userns_clone";
        for (files, to_allow, to_nest) in [
            (&[(max, "0"), (APPARMOR_RESTRICTS, "0")][..], "max_user_namespaces=", "sysctl"),
            (&[(max, "10"), (clone, "0")], "unprivileged_userns_clone=1", "setuid"),
            (&[(clone, "1"), (APPARMOR_RESTRICTS, "1")], "apparmor-profiles", "(unconfined)"),
            (&[(APPARMOR_RESTRICTS, "1"), (".dockerenv", "")], "container", "container"),
            (&[], "outside any sandbox", "sysctl"),
        ] {
            let root = system_with(files);
            assert!(System(root.path()).to_allow().contains(to_allow), "{files:?}");
            assert!(System(root.path()).to_nest().contains(to_nest), "{files:?}");
        }
    }
}
