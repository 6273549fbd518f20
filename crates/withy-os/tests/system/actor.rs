//! The programs that the tests start: this very one, in a role.

use std::io::{self, Write};
use std::path::Path;
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use withy_os::{
    Activity, Cancel, Child, Dir, Exit, FileLock, Listener, Mark, Scope, Session, Sharing,
};

use crate::{TIMEOUT, environment, until};

pub(crate) const ARGUMENTS: [&str; 4] = ["--exact", "actor::act", "--ignored", "--nocapture"];

pub(crate) fn command(role: &str, directory: &Path) -> Command {
    let mut command = environment().command(env::current_exe().unwrap());
    command.args(ARGUMENTS).env("ROLE", role).env("FOLDER", directory);
    command
}

pub(crate) fn start(role: &str, directory: &Path) -> Child {
    Child::spawn(command(role, directory), Session::Own, &[]).unwrap()
}

/// How `child` ends, and its standard error. The test harness writes to the other output.
pub(crate) fn finish(child: &mut Child) -> (Exit, String) {
    let (mut said, deadline) = (Vec::new(), Cancel::default().within(TIMEOUT));
    let mut receive = |activity: Activity<'_>| match activity {
        Activity::Stderr(bytes) => said.write_all(bytes),
        _ => Ok(()),
    };
    while child.exit().is_none() {
        deadline.check().unwrap();
        child.next(Duration::from_secs(1)).and_then(&mut receive).unwrap();
    }
    child.drain(receive).unwrap();
    (child.exit().unwrap(), String::from_utf8(said).unwrap())
}

pub(crate) fn lock(directory: &Path) -> Option<FileLock> {
    FileLock::try_take(&directory.join("lock"), Sharing::Exclusive).unwrap()
}

#[test]
#[ignore = "other tests start it"]
fn act() {
    let role = env::var("ROLE").unwrap();
    let directory = env::var_os("FOLDER").unwrap();
    let directory = Path::new(&directory);
    withy_os::prepare_process();
    match role.as_str() {
        "echo" => drop(io::copy(&mut io::stdin(), &mut io::stderr()).unwrap()),
        "tell" => eprint!("{}", env::args().next_back().unwrap()),
        "sleep" => thread::sleep(2 * TIMEOUT),
        "leave" => leave_a_daemon(directory),
        "contain" => contain(directory),
        "bear" => bear(directory),
        _ => panic!("there is no role {role}"),
    }
    process::exit(3);
}

/// The daemon holds the lock for as long as it lives.
fn leave_a_daemon(directory: &Path) {
    let mut daemon = command("sleep", directory);
    daemon.stdin(lock(directory).unwrap().hand_over()).stdout(Stdio::null()).stderr(Stdio::null());
    // As any program would start it, with no help from Withy.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut daemon, 0);
    drop(daemon.spawn().unwrap());
}

fn contain(directory: &Path) {
    let scope = Scope::enter().unwrap();
    assert_eq!(finish(&mut start("leave", directory)), (Exit::Code(3), String::new()));
    let mut leader = start("sleep", directory);
    assert!(scope.reap(Some(&mut leader)).unwrap() && lock(directory).is_none());
    scope.end(Some(&mut leader), |_| ()).unwrap();
    assert!(leader.exit().is_some());
    until(|| lock(directory));
}

fn bear(directory: &Path) {
    let cancel = Cancel::default();
    cancel.on_signals().unwrap();
    let (_, mark) = (Scope::enter().unwrap(), Mark::apply().unwrap());
    assert!(Mark::is_any_on_caller() && mark.is_on_caller());
    finish(&mut start("leave", directory));
    std::fs::write(directory.join("mark"), serde_json::to_vec(&mark).unwrap()).unwrap();
    let connection = Listener::connect(&Dir::open(directory).unwrap(), "socket").unwrap().unwrap();
    withy_os::send_streams(&connection).unwrap();
    until(|| cancel.check().err());
}
