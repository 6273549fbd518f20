//! A remote host: a real sshd behind a loopback port of the test's own, with Withy and a home.

use std::fs::{self, File};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use super::{Run, WITHY, World, eventually, until};

/// The host `[hosts.big]`. Its user's home is `far`, with Withy's in `far/home` and a clone in
/// `far/app`.
pub(crate) struct Host<'a> {
    world: &'a World,
    port: u16,
    door: Arc<Mutex<Door>>,
    porter: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Door {
    state: State,
    connections: Vec<TcpStream>,
    servers: Vec<Child>,
}

#[derive(Default, Clone, Copy)]
enum State {
    #[default]
    Open,
    /// Each connection is closed at once.
    Shut,
    /// Each connection is accepted, and never answered.
    Silent,
    Gone,
}

impl World {
    /// Starts the host. The world must have gates, for its directory of programs.
    pub(crate) fn host(&self) -> Host<'_> {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, root) = (listener.local_addr().unwrap().port(), self.root.display());
        self.sh("git clone -q . ../far/app && cp ../user/.gitconfig ../far");
        self.write("far/home/config.toml", "[disk]\nreserve = 0\n");
        self.write(
            "ssh/server",
            format!(
                "HostKey {root}/ssh/host\nAuthorizedKeysFile {root}/ssh/user.pub\nStrictModes no\n\
                 PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\n\
                 SetEnv HOME={root}/far PATH={root}/far/bin:/usr/bin:/bin\n"
            ),
        );
        self.write(
            "ssh/client",
            format!(
                "HostName 127.0.0.1\nPort {port}\nHostKeyAlias big\nKexAlgorithms curve25519-sha256\n\
                 IdentityFile {root}/ssh/user\nIdentitiesOnly yes\nForwardAgent yes\n\
                 UserKnownHostsFile {root}/ssh/known\nGlobalKnownHostsFile /dev/null\n"
            ),
        );
        self.sh_in(
            "ssh",
            "for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done
             echo big $(cat host.pub) > known",
        );
        // It finds its config by the password file, whatever HOME is.
        let ssh = self.sh("command -v ssh");
        self.program("bin/ssh", &format!("#!/bin/sh\nexec {ssh} -F {root}/ssh/client \"$@\"\n"));

        let own = [("HOME", "far"), ("WITHY_HOME", "far/home")];
        let environment = self.environment.iter().map(|(name, value)| {
            let own = own.iter().find(|(own, _)| own == name).map(|(_, it)| format!("{root}/{it}"));
            shlex::try_quote(&format!("{name}={}", own.as_ref().unwrap_or(value))).unwrap().into()
        });
        let environment = environment.collect::<Vec<String>>().join(" ");
        self.program(
            "far/bin/withy",
            &format!(
                "#!/bin/sh\necho \"$*\" >> {root}/far/commands\n\
                 exec env -u SSH_CLIENT {environment} $(cat {root}/far/variables 2>/dev/null) {WITHY} \"$@\"\n"
            ),
        );

        // For root, sshd requires this empty directory, which only its service would create.
        let _ = fs::create_dir("/run/sshd");
        let (door, config) = (Arc::<Mutex<Door>>::default(), self.path("ssh/server"));
        let log = File::create(self.path("ssh/log")).unwrap();
        let porter = thread::spawn({
            let door = Arc::clone(&door);
            move || {
                for connection in listener.incoming().flatten() {
                    let mut door = door.lock().unwrap();
                    let end = || OwnedFd::from(connection.try_clone().unwrap());
                    match door.state {
                        State::Gone => return,
                        State::Shut => continue,
                        State::Silent => {}
                        State::Open => {
                            let mut sshd = Command::new("/usr/sbin/sshd");
                            sshd.env_clear().args(["-i", "-e", "-f"]).arg(&config);
                            sshd.stdin(end()).stdout(end()).stderr(log.try_clone().unwrap());
                            door.servers.push(sshd.spawn().unwrap());
                        }
                    }
                    door.connections.push(connection);
                }
            }
        });
        let host = Host { world: self, port, door, porter: Some(porter) };
        host.configure("", "");
        host
    }

    pub(crate) fn await_no_host_sync(&self) {
        until("no host sync is left", || self.has_no_host_sync());
    }

    fn has_no_host_sync(&self) -> bool {
        self.is_free("home", ".courier") && self.is_free("home", ".relief")
    }

    fn is_free(&self, home: &str, suffix: &str) -> bool {
        let locks = self.path(home).join("locks").read_dir().into_iter().flatten().flatten();
        let mut locks = locks.filter(|lock| lock.path().to_str().unwrap().ends_with(suffix));
        locks.all(|lock| File::open(lock.path()).is_ok_and(|lock| lock.try_lock_shared().is_ok()))
    }
}

impl Host<'_> {
    /// Writes this machine's config: `tables`, and `keys` for the host besides its usual ones.
    pub(crate) fn configure(&self, tables: &str, keys: &str) {
        let app = self.world.path("app");
        let repos = format!("repos = {{ {app:?} = '~/app' }}");
        let repos = if keys.contains("repos") { "" } else { &repos };
        self.world.configure(&format!("{tables}\n[hosts.big]\nssh = 'big'\n{repos}\n{keys}"));
    }

    /// Runs `withy ARGS` as the host's user, without ssh.
    pub(crate) fn withy(&self, args: &str) -> Run {
        let mut command = self.world.command(self.world.path("far/bin/withy").to_str().unwrap());
        self.world.run(command.args(shlex::split(args).unwrap()).current_dir("/"))
    }

    /// Cuts every connection, and closes new ones.
    pub(crate) fn disconnect(&self) {
        self.turn(State::Shut);
    }

    /// Cuts every connection, and leaves new ones without an answer.
    pub(crate) fn hang(&self) {
        self.turn(State::Silent);
    }

    pub(crate) fn reconnect(&self) {
        self.turn(State::Open);
    }

    /// Whether someone has connected since the last change.
    pub(crate) fn has_connection(&self) -> bool {
        !self.door.lock().unwrap().connections.is_empty()
    }

    fn turn(&self, state: State) {
        let mut door = self.door.lock().unwrap();
        door.state = state;
        door.connections.drain(..).for_each(|connection| _ = connection.shutdown(Shutdown::Both));
    }
}

impl Drop for Host<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.world.path("far/variables"));
        self.turn(State::Gone);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
        let _ = self.porter.take().map(JoinHandle::join);
        self.door.lock().unwrap().servers.iter_mut().for_each(|server| _ = server.wait());
        self.withy("stop --all");
        let has_left = eventually(|| {
            // Jobs that a failed test leaves would keep the host sync retrying for ever.
            if let Ok(database) = rusqlite::Connection::open(self.world.path("home/withy.db")) {
                let sql = "UPDATE jobs SET status = 'lost', ended_at = 0
                           WHERE host IS NOT NULL AND ended_at IS NULL";
                let _ = database.execute(sql, []);
            }
            self.world.has_no_host_sync() && self.world.is_free("far/home", "keeper")
        });
        if thread::panicking() {
            for log in ["ssh/log", "home/keeper.log", "far/home/keeper.log"] {
                println!(
                    "{log}:\n{}",
                    fs::read_to_string(self.world.path(log)).unwrap_or_default()
                );
            }
        }
        assert!(has_left || thread::panicking(), "a host sync or the host's keeper is still there");
    }
}
