//! One connection to a host: an `ssh` process with Withy at the other end.

use std::io::{Read, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use withy_git::Oid;
use withy_os::raw::Bytes;
use withy_os::{Activity, Cancel, Child, Exit, LogFailure, Session};
use withy_store::{Id, TreeRecord};
use withy_trees::{Code, Error, IoContext, Result, TreeRevision};

use super::job::hosts;
use super::protocol;
use super::protocol::{GREETING, PIECE_BYTES, Packed, RemoteError, Request, VERSION};
use crate::config::HostTable;
use crate::context::Context;
use crate::model::{Caller, HOST_COMMAND};

/// These come before the user's `~/.ssh/config`, which has the last word on all else.
const OPTIONS: &[&str] = &[
    // Nobody is there to answer a prompt.
    "BatchMode=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    // Whatever is forwarded, the jobs on the host could use.
    "ForwardAgent=no",
    "ForwardX11=no",
    "GSSAPIDelegateCredentials=no",
    "ClearAllForwardings=yes",
    "Tunnel=no",
    // A shared connection is used, but none is begun: its other users would be cut off with this one.
    "ControlMaster=no",
    "RemoteCommand=none",
    "RequestTTY=no",
];

/// For the greeting and the news, which take no work.
const SHORT_TIMEOUT: Duration = Duration::from_secs(20);

/// For the rest, such as packing a long history. That the network is dead, `ssh` notices sooner.
const LONG_TIMEOUT: Duration = Duration::from_mins(30);

const TICK: Duration = Duration::from_millis(100);

const MAX_COMPLAINT_BYTES: usize = 2 << 10;

/// A login script may print this much before Withy starts.
const MAX_NOISE_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Connection {
    pub(super) host: String,
    ssh: Child,
    cancel: Cancel,
    unread: Vec<u8>,
    complaint: Vec<u8>,
    /// The last error was a failure of the connection, rather than a refusal of one request.
    pub(super) is_broken: bool,
}

impl Connection {
    /// Connects, and makes sure that the same version of Withy answers.
    #[tracing::instrument(level = "debug", skip_all, fields(host = host))]
    pub(super) fn open(cx: &Context, host: &str) -> Result<Self> {
        let table = host_table(cx, host)?;
        let ssh = Child::spawn(ssh_command(&cx.caller, table, HOST_COMMAND), Session::Own, &[]);
        let ssh = ssh.cannot("run ssh").map_err(|error| error.hint("install OpenSSH's client"))?;
        let mut line = Self {
            host: host.into(),
            ssh,
            cancel: cx.caller.cancel.clone(),
            unread: Vec::new(),
            complaint: Vec::new(),
            is_broken: false,
        };
        let version = match (line.greeting(), line.ssh.exit()) {
            (Ok(version), _) => version,
            (Err(_), Some(Exit::Code(126 | 127))) => {
                let message = format!("{host} cannot run Withy: {}", line.last_words());
                return Err(Error::failed(Code::NoWithy, message).hint(format!(
                    "install it there, or give its path as `withy` under `[hosts.{host}]`"
                )));
            }
            // Any other code than 255 is the command's. It may be of a version without hosts.
            (Err(_), Some(Exit::Code(..255))) => {
                let cancel = line.cancel.within(SHORT_TIMEOUT);
                let (_, said, _) = Child::ask(ssh_command(&cx.caller, table, "--version"), &cancel)
                    .unwrap_or_default();
                match said.lines().find_map(|line| line.strip_prefix("withy ")) {
                    Some(other) if other != env!("CARGO_PKG_VERSION") => other.to_owned(),
                    _ => {
                        let message = format!("Withy on {host} fails: {}", line.last_words());
                        return Err(Error::failed(Code::OnHost, message));
                    }
                }
            }
            (Err(error), _) => return Err(error),
        };
        if version != VERSION {
            let message = format!("{host} has Withy {version} and this machine has {VERSION}");
            return Err(Error::failed(Code::VersionMismatch, message)
                .hint("install the same version on both"));
        }
        Ok(line)
    }

    pub(super) fn ask<T: DeserializeOwned>(&mut self, request: &Request) -> Result<T> {
        self.exchange(request, &[]).map(|(answer, _)| answer)
    }

    /// Like [`Self::ask`], with raw bytes both ways.
    pub(super) fn exchange<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        raw: &[u8],
    ) -> Result<(T, Vec<u8>)> {
        let _span = request.span().entered();
        self.ssh.send(&protocol::frame(request, raw).cannot("write a request")?);
        let timeout =
            if matches!(request, Request::Updates { .. }) { SHORT_TIMEOUT } else { LONG_TIMEOUT };
        self.is_broken = true;
        let header = self.read_line(timeout)?;
        let (json, raw) = protocol::parse_header(&header).map_err(|why| self.unreachable(why))?;
        self.fill(timeout, |unread| unread.len() >= json + raw)?;
        let answer: Result<T, RemoteError> = serde_json::from_slice(&self.unread[..json])
            .map_err(|why| self.unreachable(format_args!("its answer makes no sense: {why}")))?;
        let raw = self.unread.drain(..json + raw).skip(json).collect();
        self.is_broken = false;
        Ok((answer.map_err(|refusal| refusal.into_error(&self.host))?, raw))
    }

    /// Sends the host's repository the objects of `commit` that it lacks.
    #[tracing::instrument(level = "debug", skip_all, fields(commit = %commit))]
    pub(super) fn send_commit(
        &mut self,
        cx: &Context,
        tree: &TreeRecord,
        commit: &Oid,
        there: &Bytes,
    ) -> Result<()> {
        let mut has =
            |commits| self.ask::<Vec<Oid>>(&Request::Has { repo: there.clone(), commits });
        if !has(vec![commit.clone()])?.is_empty() {
            return Ok(());
        }
        let known = has(cx.trees.git().in_git_dir(&tree.repo).sample_history(commit)?)?;
        let scratch = cx.home().scratch()?;
        let path = scratch.join("shipment");
        let shipment = cx.trees.write_bundle(&tree.repo, commit, &known, &path)?;
        let file = withy_os::file::open(&path).at("open", &path)?;
        for number in 0..shipment.bytes().div_ceil(PIECE_BYTES) {
            let mut piece = Vec::new();
            (&file).take(PIECE_BYTES).read_to_end(&mut piece).at("read", &path)?;
            self.exchange::<()>(&Request::Put { is_first: number == 0 }, &piece)?;
        }
        self.ask(&Request::Unpack { repo: there.clone(), shipment })
    }

    /// Fetches the work of the host's `job` into the repository of `tree`. Returns its revision,
    /// and notes for the user.
    #[tracing::instrument(level = "debug", skip_all, fields(job = %job))]
    pub(super) fn fetch(
        &mut self,
        cx: &Context,
        tree: &TreeRecord,
        job: &Id,
        last: Option<&TreeRevision>,
    ) -> Result<(TreeRevision, Vec<String>)> {
        let trees = &cx.trees;
        let known: Vec<_> =
            last.map(|it| &it.head).into_iter().chain([&tree.base]).cloned().collect();
        let known = trees.git().in_git_dir(&tree.repo).present(&known)?;
        let Packed { likeness, notes, shipment } =
            self.ask(&Request::Pack { job: job.clone(), known })?;
        let scratch = trees.home().scratch()?;
        let path = scratch.join("shipment");
        let mut file = withy_os::file::create(&path).at("create", &path)?;
        for number in 0..shipment.bytes().div_ceil(PIECE_BYTES) {
            let ((), piece) = self.exchange(&Request::Get { offset: number * PIECE_BYTES }, &[])?;
            if piece.is_empty() {
                return Err(Error::failed(Code::OnHost, "its work has arrived in part only"));
            }
            file.write_all(&piece).at("write", &path)?;
        }
        drop(file);
        trees.read_bundle(&tree.repo, &shipment, &path)?;
        Ok((likeness, notes))
    }

    /// Reads the host's version, skipping whatever its login scripts print.
    fn greeting(&mut self) -> Result<String> {
        let start = Instant::now();
        let mut noise = 0;
        while noise < MAX_NOISE_BYTES && start.elapsed() < SHORT_TIMEOUT {
            let line = self.read_line(SHORT_TIMEOUT)?;
            if let Some((_, version)) = String::from_utf8_lossy(&line).split_once(GREETING) {
                return Ok(version.trim_end().into());
            }
            noise += line.len();
        }
        Err(self.unreachable("what answers there is not Withy"))
    }

    fn read_line(&mut self, timeout: Duration) -> Result<Vec<u8>> {
        self.fill(timeout, |unread| unread.contains(&b'\n') || unread.len() > MAX_NOISE_BYTES)?;
        let end = self.unread.iter().position(|&byte| byte == b'\n');
        Ok(self.unread.drain(..end.map_or(self.unread.len(), |end| end + 1)).collect())
    }

    /// Reads until there `is_enough`, or the host has said nothing for longer than `timeout`.
    fn fill(&mut self, timeout: Duration, is_enough: impl Fn(&[u8]) -> bool) -> Result<()> {
        let mut last_word = Instant::now();
        while !is_enough(&self.unread) {
            self.cancel.check()?;
            let has_exited = self.ssh.exit().is_some();
            let wait = if has_exited { Duration::ZERO } else { TICK };
            match self.ssh.next(wait).cannot("read from ssh")? {
                Activity::Stdout(bytes) => {
                    self.unread.extend_from_slice(bytes);
                    last_word = Instant::now();
                    continue;
                }
                Activity::Stderr(bytes) => {
                    self.complaint.extend_from_slice(bytes);
                    self.complaint
                        .drain(..self.complaint.len().saturating_sub(MAX_COMPLAINT_BYTES));
                }
                Activity::Quiet if has_exited => return Err(self.unreachable(self.last_words())),
                Activity::Quiet => {}
            }
            if last_word.elapsed() > timeout {
                let time = humantime::format_duration(timeout);
                return Err(self.unreachable(format_args!("it has said nothing for {time}")));
            }
        }
        Ok(())
    }

    fn last_words(&self) -> String {
        let text = String::from_utf8_lossy(&self.complaint);
        let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
        if lines.is_empty() { "the connection has ended".into() } else { lines.join("; ") }
    }

    fn unreachable(&self, why: impl std::fmt::Display) -> Error {
        Error::failed(Code::Unreachable, format!("{} cannot be reached: {why}", self.host)).hint(
            "`ssh DESTINATION withy --version` must work without a prompt, so use a key or an ssh agent",
        )
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.ssh.end(Duration::from_secs(1)).or_warn("cannot end ssh");
    }
}

pub(super) fn host_table<'a>(cx: &'a Context, host: &str) -> Result<&'a HostTable> {
    cx.config.hosts.get(host).ok_or_else(|| {
        let but = if cx.config.hosts.is_empty() { "" } else { ", only these" };
        let config = cx.caller.config_file.display();
        Error::usage(Code::UnknownHost, format!("the config has no host called `{host}`{but}"))
            .listing(hosts(&cx.config))
            .hint(format!("put `ssh = \"USER@ADDRESS\"` under `[hosts.NAME]` in {config}"))
    })
}

/// The host's shell reads the command, so that holds only the config's words and a fixed one.
fn ssh_command(caller: &Caller, table: &HostTable, word: &'static str) -> Command {
    let mut command = caller.environment.command("ssh");
    command.args(OPTIONS.iter().flat_map(|option| ["-o", option]));
    command.args(["--", table.ssh.as_str(), &format!("{} {word}", table.withy.as_str())]);
    command
}
