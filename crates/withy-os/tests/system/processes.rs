//! Children, scopes, marks, locks and sockets.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::process::Stdio;
use std::time::Duration;

use withy_os::{Child, Exit, FileLock, Listener, Mark, Process, Session, Sharing};

use crate::actor::{command, finish, lock, start};
use crate::{TIMEOUT, place, until};

#[test]
fn a_flood_in_both_directions_blocks_nothing() {
    let (place, text) = (place(), "0123456789\n".repeat(200_000));
    let mut child = start("echo", &place.path);
    child.send(text.as_bytes());
    child.close_input();
    let (exit, echoed) = finish(&mut child);
    assert_eq!((exit, echoed.len()), (Exit::Code(3), text.len()));
    assert!(echoed == text);
}

#[test]
fn locks_are_shared_or_exclusive() {
    let place = place();
    let shared = || FileLock::try_take(&place.path.join("lock"), Sharing::Shared).unwrap();
    let readers = [shared().unwrap(), shared().unwrap()];
    assert!(lock(&place.path).is_none());
    drop(readers);
    let _writer = until(|| lock(&place.path));
    assert!(shared().is_none() && lock(&place.path).is_none());
}

#[test]
fn a_detached_child_holds_its_lock_and_ends_the_wait_for_a_client() {
    let place = place();
    let listener = Listener::bind(&place.dir, "socket").unwrap();
    let mut sleeper = command("sleep", &place.path);
    sleeper.stdin(lock(&place.path).unwrap().hand_over()).stdout(Stdio::null());
    let mut child = withy_os::detach(sleeper, 0o022).unwrap();
    assert!(lock(&place.path).is_none());
    child.end(Duration::ZERO).unwrap();
    assert!(child.exit().is_some());
    until(|| lock(&place.path));

    let mut brief = Child::spawn(command("tell", &place.path), Session::NoTerminal, &[]).unwrap();
    assert!(listener.accept([&brief], 1000 * TIMEOUT).unwrap().is_none());
    assert_eq!(finish(&mut brief).0, Exit::Code(3));
}

#[test]
fn a_scope_ends_a_daemon_whose_parent_has_gone() {
    let place = place();
    assert_eq!(finish(&mut start("contain", &place.path)), (Exit::Code(3), String::new()));
}

#[test]
fn a_mark_is_recognised_and_ended_from_outside() {
    let place = place();
    let listener = Listener::bind(&place.dir, "socket").unwrap();
    let mut bearer = start("bear", &place.path);
    let Some(connection) = listener.accept([&bearer], TIMEOUT).unwrap() else {
        panic!("{:?}", finish(&mut bearer))
    };
    let mark: Mark = serde_json::from_slice(&fs::read(place.path.join("mark")).unwrap()).unwrap();
    assert!(mark.owner_is_alive() && mark.is_on_peer(&connection) && !mark.is_on_caller());
    assert!(mark.live_processes().unwrap().len() >= 2 && lock(&place.path).is_none());
    let [_, _, stderr] = withy_os::receive_streams(&connection).unwrap();
    File::from(stderr).write_all(b"on its behalf").unwrap();

    mark.terminate_owner().unwrap();
    assert_eq!(finish(&mut bearer), (Exit::Code(3), "on its behalf".into()));
    mark.end_all().unwrap();
    assert!(!mark.owner_is_alive() && mark.live_processes().unwrap().is_empty());
    until(|| lock(&place.path));
}

#[test]
fn a_socket_works_however_deep_it_lies() {
    let place = place();
    let dir =
        place.dir.create_path("deep-folder/".repeat(12).trim_end_matches('/').as_bytes()).unwrap();
    assert!(Listener::connect(&dir, "socket").unwrap().is_none());
    let listener = Listener::bind(&dir, "socket").unwrap();
    assert!(listener.accept([], Duration::ZERO).unwrap().is_none());
    for _ in 0..2 {
        let client = Listener::connect(&dir, "socket").unwrap().unwrap();
        let (mut server, mut word) =
            (listener.accept([], TIMEOUT).unwrap().unwrap(), String::new());
        client.set_read_timeout(Some(Duration::from_millis(1))).unwrap();
        assert!((&client).read(&mut [0]).is_err() && !withy_os::has_hung_up(&client));
        client.set_read_timeout(None).unwrap();
        server.write_all(b"last word").unwrap();
        drop(server);
        (&client).read_to_string(&mut word).unwrap();
        assert_eq!(word, "last word");
        until(|| withy_os::has_hung_up(&client).then_some(()));
    }
    drop(listener);
    until(|| Listener::connect(&dir, "socket").unwrap().is_none().then_some(()));
}

#[test]
fn a_process_occupies_the_directory_of_its_program() {
    let program = withy_os::real_path(&std::env::current_exe().unwrap()).unwrap();
    let (directory, own) = (program.parent().unwrap(), Process::current().unwrap());
    let lineage = withy_os::self_and_ancestors().unwrap();
    assert_eq!(lineage[0], own);
    assert!(withy_os::processes_using(directory, &[]).unwrap().contains(&own));
    assert!(!withy_os::processes_using(directory, &lineage).unwrap().contains(&own));
    assert_eq!(withy_os::processes_using(&directory.join("other"), &[]).unwrap(), []);
}
