//! The sender's end of the host protocol, over any transport.

use std::fmt::Display;
use std::io::{Read, Write};

use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use withy_git::Oid;
use withy_os::Cancel;
use withy_os::raw::Bytes;
use withy_store::{Id, TreeRecord};
use withy_trees::{Code, Error, InRepo, IoContext, Result, TreeRevision};

use super::transport::{self, Closed, StartFailure, Transport};

use super::protocol::{self, GREETING, PIECE_BYTES, Packed, RemoteError, Request, VERSION};
use crate::config::HostTable;
use crate::context::Context;

/// For the greeting and for updates, which take no work.
const SHORT_TIMEOUT: Duration = Duration::from_secs(20);
/// For other requests, such as packing a long history. A transport notices a dead network sooner.
const LONG_TIMEOUT: Duration = Duration::from_mins(30);
/// How often a wait for the host checks whether it was cancelled.
const TICK: Duration = Duration::from_millis(100);

/// A login script may print this much before Withy starts.
const MAX_NOISE_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Connection {
    pub(super) host: String,
    transport: Box<dyn Transport>,
    cancel: Cancel,
    unread: Vec<u8>,

    /// The last error was a failure of the connection, rather than a refusal of one request.
    pub(super) is_broken: bool,
}

impl Connection {
    /// Connects, and makes sure that the same version of Withy answers.
    #[tracing::instrument(level = "debug", skip_all, fields(host = host))]
    pub(super) fn open(cx: &Context, host: &str) -> Result<Self> {
        let mut connection = Self {
            host: host.into(),
            transport: transport::connect(&cx.caller, host, &host_table(cx, host)?.transport)?,
            cancel: cx.caller.cancel.clone(),
            unread: Vec::new(),
            is_broken: false,
        };
        let version = match connection.read_greeting() {
            Ok(version) => version,
            Err(error) => match connection.transport.diagnose_start() {
                Some(StartFailure::OtherVersion(version)) => version,
                Some(StartFailure::Failed(error)) => return Err(error),
                None => return Err(error),
            },
        };
        if version != VERSION {
            let message = format!("{host} has Withy {version} and this machine has {VERSION}");
            return Err(Error::failed(Code::VersionMismatch, message)
                .hint("install the same version on both"));
        }
        Ok(connection)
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
        self.transport.send(&protocol::frame(request, raw).cannot("write a request")?);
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
        Ok((answer.map_err(|error| error.into_error(&self.host))?, raw))
    }

    /// Splits errors: the outer one has broken the connection, and the inner one concerns only one
    /// request or job.
    pub(super) fn split_error<T>(&self, outcome: Result<T>) -> Result<Result<T>> {
        match outcome {
            Err(error) if self.is_broken => Err(error),
            outcome => Ok(outcome),
        }
    }

    /// Sends the host's repository the objects of `commit` that it lacks.
    #[tracing::instrument(level = "debug", skip_all, fields(commit = %commit))]
    pub(super) fn send_commit(
        &mut self,
        cx: &Context,
        tree: &TreeRecord,
        commit: &Oid,
        repo: &Bytes,
    ) -> Result<()> {
        let mut has = |commits| self.ask::<Vec<Oid>>(&Request::Has { repo: repo.clone(), commits });
        if !has(vec![commit.clone()])?.is_empty() {
            return Ok(());
        }
        let known = has(cx.trees.git().in_repo_of(tree).sample_history(commit)?)?;
        let scratch = cx.home().scratch()?;
        let path = scratch.join("bundle");
        let bundle = cx.trees.write_bundle(&tree.repo, commit, &known, &path)?;
        let file = withy_os::file::open(&path).at("open", &path)?;
        for number in 0..bundle.bytes().div_ceil(PIECE_BYTES) {
            let mut piece = Vec::new();
            (&file).take(PIECE_BYTES).read_to_end(&mut piece).at("read", &path)?;
            self.exchange::<()>(&Request::Put { is_first: number == 0 }, &piece)?;
        }
        self.ask(&Request::Unpack { repo: repo.clone(), bundle })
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
        let known = trees.git().in_repo_of(tree).present(&known)?;
        let Packed { revision, notes, bundle } =
            self.ask(&Request::Pack { job: job.clone(), known })?;
        let scratch = trees.home().scratch()?;
        let path = scratch.join("bundle");
        let mut file = withy_os::file::create(&path).at("create", &path)?;
        for number in 0..bundle.bytes().div_ceil(PIECE_BYTES) {
            let ((), piece) = self.exchange(&Request::Get { offset: number * PIECE_BYTES }, &[])?;
            if piece.is_empty() {
                return Err(Error::failed(Code::OnHost, "only a part of its work has arrived"));
            }
            file.write_all(&piece).at("write", &path)?;
        }
        drop(file);
        trees.read_bundle(&tree.repo, &bundle, &path)?;
        Ok((revision, notes))
    }

    /// Reads the host's version, skipping whatever its login scripts print.
    fn read_greeting(&mut self) -> Result<String> {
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

    /// Reads until the unread bytes `is_enough`. Fails if the host is silent for `timeout`.
    fn fill(&mut self, timeout: Duration, is_enough: impl Fn(&[u8]) -> bool) -> Result<()> {
        let mut last_received = Instant::now();
        while !is_enough(&self.unread) {
            self.cancel.check()?;
            match self.transport.receive(TICK) {
                Err(Closed(reason)) => return Err(self.unreachable(reason)),
                Ok([]) if last_received.elapsed() > timeout => {
                    let time = humantime::format_duration(timeout);
                    return Err(self.unreachable(format_args!("it has said nothing for {time}")));
                }
                Ok([]) => {}
                Ok(bytes) => {
                    self.unread.extend_from_slice(bytes);
                    last_received = Instant::now();
                }
            }
        }
        Ok(())
    }

    fn unreachable(&self, reason: impl Display) -> Error {
        Error::failed(Code::Unreachable, format!("{} cannot be reached: {reason}", self.host))
            .hint(self.transport.unreachable_hint())
    }
}

pub(super) fn host_table<'a>(cx: &'a Context, host: &str) -> Result<&'a HostTable> {
    cx.config.hosts.get(host).ok_or_else(|| {
        let but = if cx.config.hosts.is_empty() { "" } else { ", only these" };
        let config = cx.caller.config_file.display();
        Error::usage(Code::UnknownHost, format!("the config has no host called `{host}`{but}"))
            .listing(cx.config.hosts.keys())
            .hint(format!("put `ssh = \"USER@ADDRESS\"` under `[hosts.NAME]` in {config}"))
    })
}
