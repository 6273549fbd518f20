//! What is particular to Windows.

use std::io::ErrorKind;
use std::time::Duration;
use std::{fs, ptr};

use windows_sys::Win32::Security::Authorization::ConvertStringSecurityDescriptorToSecurityDescriptorW;
use windows_sys::Win32::Security::{DACL_SECURITY_INFORMATION, SetFileSecurityW};
use windows_sys::Win32::Storage::FileSystem::{DDD_REMOVE_DEFINITION, DefineDosDeviceW};
use withy_os::{Cancel, Child, Drives, Environment, Exit, Session, raw};

use crate::actor::{self, finish, lock};
use crate::{TIMEOUT, environment, place, until};

#[test]
fn variables_match_without_case() {
    let mut environment = Environment::default();
    environment.set("Git_Dir", "one");
    environment.set_default("GIT_DIR", "two");
    assert_eq!(environment.get("git_dir").unwrap(), "one");
    environment.set("GIT_DIR", "three");
    assert_eq!(Vec::from(environment.clone()), [("Git_Dir".into(), "three".into())]);
    environment.remove("GIT_DIR");
    assert_eq!(environment.get("Git_Dir"), None);
}

#[test]
fn a_path_has_one_spelling_and_a_name_leads_nowhere_else() {
    let place = place();
    assert_eq!(raw::slashed(r"C:\a/b".as_ref())[..], *b"C:/a/b");
    assert!(!place.path.to_str().unwrap().starts_with(r"\\?\"));
    for name in [&br"..\x"[..], b"file:stream"] {
        assert_eq!(place.dir.create_file(name, 0o644).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn a_cmd_file_is_found_and_one_from_npm_gets_any_argument() {
    let (place, mut environment) = (place(), environment());
    environment.set("path", format!("relative;{}", place.path.display()));
    fs::write(place.path.join("plain"), "#!/bin/sh\n").unwrap();
    fs::write(place.path.join("plain.cmd"), "@echo said %1\r\n").unwrap();
    let mut plain = environment.command("plain");
    plain.arg("this");
    let (exit, said, _) = Child::ask(plain, &Cancel::default().within(TIMEOUT)).unwrap();
    assert_eq!((exit, said.trim()), (Some(Exit::Code(0)), "said this"));

    fs::copy(std::env::current_exe().unwrap(), place.path.join("real.exe")).unwrap();
    fs::write(place.path.join("agent.cmd"), "CALL :find_dp0\r\n\"%dp0%\\real.exe\"   %*\r\n")
        .unwrap();
    let (mut agent, text) = (environment.command("agent"), "\"two\"\nlines & %PATH%");
    agent.args(actor::ARGUMENTS).arg(text).env("ROLE", "tell").env("FOLDER", &place.path);
    assert_eq!(finish(&mut Child::spawn(agent, Session::Own, &[]).unwrap()).1, text);
}

#[test]
fn a_child_keeps_a_lock_that_its_parent_has_lost() {
    let place = place();
    let (held, sleeper) = (lock(&place.path).unwrap(), actor::command("sleep", &place.path));
    let mut child = Child::spawn(sleeper, Session::Own, &[&held]).unwrap();
    drop(held);
    assert!(lock(&place.path).is_none());
    child.end(Duration::ZERO).unwrap();
    until(|| lock(&place.path));
}

#[test]
fn a_killed_bearer_takes_its_descendants_along() {
    let place = place();
    let listener = withy_os::Listener::bind(&place.dir, "socket").unwrap();
    let mut bearer =
        actor::command("bear", &place.path).stdout(std::process::Stdio::null()).spawn().unwrap();
    let _connection = listener.accept([], TIMEOUT).unwrap().unwrap();
    assert!(lock(&place.path).is_none());
    bearer.kill().unwrap();
    bearer.wait().unwrap();
    until(|| lock(&place.path));
}

#[test]
#[allow(unsafe_code)]
fn a_subst_drive_is_resolved_from_the_system() {
    let place = place();
    let letter = ('M'..='Y').find(|letter| fs::metadata(format!(r"{letter}:\")).is_err()).unwrap();
    let (drive, directory) = (wide(format!("{letter}:")), wide(place.path.display()));
    // SAFETY: both strings end in null.
    let define = |flags| unsafe { DefineDosDeviceW(flags, drive.as_ptr(), directory.as_ptr()) };
    assert_ne!(define(0), 0);
    let drives = Drives::of_system();
    define(DDD_REMOVE_DEFINITION);
    let (text, used) = drives.rewrite(&format!(r"{letter}:\new.txt C:\other"));
    assert_eq!((text, used.len()), (format!(r"{}\new.txt C:\other", place.path.display()), 1));
}

#[test]
#[cfg_attr(target_vendor = "win7", ignore = "Wine has no inheritance")]
fn a_private_directory_inherits_nothing_until_it_is_repaired() {
    let place = place();
    let inner = place.dir.create_path(b"private").unwrap();
    withy_os::create_private_dir(&place.path.join("private")).unwrap();
    let rights = || place.dir.rights(b"private", &inner.own_stat().unwrap()).unwrap();
    let closed = rights();
    assert!(closed.to_string().contains("D:P") && !closed.is_full(), "{closed}");
    place.dir.grant(b"private", &closed).unwrap();
    assert!(rights().is_full(), "{}", rights());
    inner.create_file(b"new", 0o644).unwrap();
}

#[test]
#[allow(unsafe_code)]
fn a_file_that_nobody_may_write_to_is_repaired() {
    let place = place();
    fs::write(place.path.join("file"), "").unwrap();
    place.dir.sync_volume().unwrap();
    let (path, list) = (wide(place.path.join("file").display()), wide("D:P(A;;FR;;;WD)"));
    let mut descriptor = ptr::null_mut();
    // SAFETY: both strings end in null, and the first call makes the descriptor for the second.
    unsafe {
        let convert = ConvertStringSecurityDescriptorToSecurityDescriptorW;
        assert_ne!(convert(list.as_ptr(), 1, &raw mut descriptor, ptr::null_mut()), 0);
        assert_ne!(SetFileSecurityW(path.as_ptr(), DACL_SECURITY_INFORMATION, descriptor), 0);
    }
    let rights = || place.dir.rights(b"file", &place.dir.stat(b"file").unwrap().unwrap()).unwrap();
    let closed = rights();
    assert!(!closed.is_full(), "{closed}");
    place.dir.grant(b"file", &closed).unwrap();
    assert!(rights().is_full(), "{}", rights());
    fs::write(place.path.join("file"), "new").unwrap();
}

fn wide(text: impl ToString) -> Vec<u16> {
    text.to_string().encode_utf16().chain([0]).collect()
}
