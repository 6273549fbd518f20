//! The host's end of a connection. It exits with the connection, and holds nothing that a job
//! needs.

mod jobs;
mod updates;

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;
use withy_git::Oid;
use withy_os::raw::Bytes;
use withy_store::Id;
use withy_trees::{Code, Error, IoContext, Result, Scratch};

use crate::agent::upload::upload;
use crate::context::Context;
use crate::remote::protocol::{self, GREETING, PIECE_BYTES, Packed, RemoteError, Request, VERSION};
use crate::schedule::chores::start_due_chores;
use crate::state::authority::require_user;
use crate::state::transitions::has_ended;
use crate::work::approval::{self, Answer};
use crate::work::recover::recover;
use crate::work::restore::{RestoreRequest, restore};
use crate::work::stop::finish_stop;
use jobs::{
    find_repository_for_sender, receive_message, require_own_home, resolve_agents_for_sender,
    start_sent_job, stop_sent_jobs,
};
use updates::Watches;

/// More than a frame header with two lengths needs.
const MAX_HEADER_BYTES: u64 = 64;

/// The variables that lead to the user's ssh agent, display and Kerberos tickets. Withy forwards
/// none of them, but sshd gives a session what any other session of a shared connection has
/// forwarded.
const FORWARDED: [&str; 3] = ["SSH_AUTH_SOCK", "DISPLAY", "KRB5CCNAME"];

struct Session<'a> {
    cx: &'a Context,
    watches: Watches<'a>,
    /// Holds the one file that is being transferred, in either direction.
    scratch: Option<Scratch>,
}

/// Answers the requests of another machine, until `input` ends.
pub(super) fn run(mut cx: Context, mut input: impl BufRead, mut output: impl Write) -> Result<()> {
    // The requests carry the authority of the user.
    require_user(&cx, "take requests as a host")?;
    FORWARDED.iter().for_each(|name| cx.caller.environment.remove(name));
    for error in recover(&cx)? {
        tracing::warn!("recovering: {error}");
    }
    start_due_chores(&cx);
    let mut session = Session { cx: &cx, watches: Watches::new(&cx), scratch: None };
    let mut serve = || {
        writeln!(output, "{GREETING}{VERSION}")?;
        output.flush()?;
        while let Some((request, raw)) = read_request(&mut input)? {
            let _span = request.span().entered();
            let mut raw_answer = Vec::new();
            let answer = session
                .answer(request, &raw, &mut raw_answer)
                .inspect_err(|error| tracing::debug!(code = %error.code, "refused"))
                .map_err(RemoteError::from);
            output.write_all(&protocol::frame(&answer, &raw_answer)?)?;
            output.flush()?;
        }
        io::Result::Ok(())
    };
    serve().cannot("serve the other machine")
}

fn read_request(input: &mut impl BufRead) -> io::Result<Option<(Request, Vec<u8>)>> {
    let mut header = Vec::new();
    if input.take(MAX_HEADER_BYTES).read_until(b'\n', &mut header)? == 0 {
        return Ok(None);
    }
    let (json, raw) = protocol::parse_header(&header)?;
    let mut json = vec![0; json];
    let mut raw = vec![0; raw];
    input.read_exact(&mut json)?;
    input.read_exact(&mut raw)?;
    Ok(Some((serde_json::from_slice(&json)?, raw)))
}

impl Session<'_> {
    fn answer(&mut self, request: Request, raw: &[u8], raw_answer: &mut Vec<u8>) -> Result<Value> {
        let cx = self.cx;
        let trees = &self.cx.trees;
        match request {
            Request::Agents { names } => json(resolve_agents_for_sender(cx, &names)?),
            Request::CheckHome { dir } => json(require_own_home(cx, dir.as_path())?),
            Request::Find { paths, commits, no_setup } => {
                json(find_repository_for_sender(cx, &paths, &commits, no_setup)?)
            }
            Request::Has { repo, commits } => {
                json(trees.git().in_git_dir(&self.git_dir(&repo)?).present(&commits)?)
            }
            Request::Put { is_first } => {
                let path = self.file()?;
                let file = if is_first {
                    withy_os::file::create(&path)
                } else {
                    OpenOptions::new().append(true).open(&path)
                };
                json(file.and_then(|mut file| file.write_all(raw)).at("write", &path)?)
            }
            Request::Get { offset } => {
                let path = self.file()?;
                let read = |mut file: File| {
                    file.seek(SeekFrom::Start(offset))?;
                    file.take(PIECE_BYTES).read_to_end(raw_answer)
                };
                if withy_os::file::open(&path).and_then(read).at("read", &path)?
                    < PIECE_BYTES as usize
                {
                    self.scratch = None;
                }
                json(())
            }
            Request::Unpack { repo, bundle } => {
                let unpacked = trees.read_bundle(&self.git_dir(&repo)?, &bundle, &self.file()?);
                self.scratch = None;
                json(unpacked?)
            }
            Request::Pack { job, known } => json(self.write_bundle(&job, &known)?),
            Request::Attach { name } => json(Bytes::from(upload(cx, &name, raw)?.as_path())),
            Request::Start(request) => json(start_sent_job(cx, *request)?),
            Request::Send(request) => json(receive_message(cx, *request)?),
            Request::Release { job } => json(trees.hold(&job, false)?),
            Request::Stop { jobs } => json(stop_sent_jobs(cx, &jobs)?),
            Request::EndSurvivors { job } => json(finish_stop(cx, &job)?),
            Request::Answer { approval, is_allowed, reason } => {
                let answer = if is_allowed { Answer::Once } else { Answer::Deny(reason) };
                json(approval::answer(cx, approval.as_str(), &answer).map(drop)?)
            }
            Request::Reply { approval, answers } => {
                json(approval::answer(cx, approval.as_str(), &Answer::Reply(answers)).map(drop)?)
            }
            Request::Watch { job, positions } => json(self.watches.add(job, positions)?),
            Request::Updates { may_wait } => json(self.watches.updates(may_wait, raw_answer)?),
        }
    }

    fn write_bundle(&mut self, job: &Id, known: &[Oid]) -> Result<Packed> {
        let cx = self.cx;
        let trees = &self.cx.trees;
        let tree = trees.record(job)?;
        // The tree may have been removed while the sender was disconnected.
        if tree.state.is_gone() {
            restore(
                cx,
                &tree,
                &RestoreRequest { no_setup: true, ..RestoreRequest::default() },
                |_| (),
            )?;
        }
        let tree = trees.record(job)?;
        let (revision, notes) = trees.revision(&tree)?;
        let commit = if has_ended(cx, job)? {
            trees.save_revision(&tree, &revision)?
        } else {
            trees.commit_of(&tree, &revision)?
        };
        let bundle = trees.write_bundle(&tree.repo, &commit, known, &self.file()?)?;
        Ok(Packed { revision, notes, bundle })
    }

    fn git_dir(&self, repo: &Bytes) -> Result<PathBuf> {
        Ok(self.cx.trees.discover(repo.as_path())?.repository.common_dir)
    }

    fn file(&mut self) -> Result<PathBuf> {
        let scratch = self.scratch.take().map_or_else(|| self.cx.home().scratch(), Ok)?;
        Ok(self.scratch.insert(scratch).join("bundle"))
    }
}

fn json(answer: impl Serialize) -> Result<Value> {
    serde_json::to_value(answer).map_err(|error| Error::failed(Code::Io, error.to_string()))
}
