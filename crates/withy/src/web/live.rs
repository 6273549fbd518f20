//! Server-sent events: a short stream for pages, and a full one for programs.
//!
//! Each stream has a thread that follows the feed. A reader that stalls blocks only that thread,
//! and then gets the latest state of what has changed meanwhile.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use std::{mem, slice, thread};

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::routing::get;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use withy_jobs::{Code, Error, Result, Service, Update};
use withy_os::Cancel;
use withy_store::{Change, ChangeKind, Id};

use super::{App, api};
use crate::hints::to_json;
use crate::json::Refusal;

const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// Turns the feed into the events of one kind of stream.
trait Subscriber: Default {
    /// Tells the reader to load everything again.
    fn reset(&mut self, service: &Service, stream: &Stream) -> Result<()>;

    /// Reports `changes`, which are empty if only the status of some tree's files has changed.
    fn changed(&mut self, service: &Service, changes: &[Change], stream: &Stream) -> Result<()>;
}

/// Why a stream stopped following a database.
#[derive(PartialEq)]
enum End {
    Closed,
    DatabaseReplaced,
}

struct Stream(mpsc::Sender<Result<Event, Infallible>>);

/// Pages fetch themselves again, and only need to know when.
#[derive(Default)]
struct ForPages;

/// Programs get each entry and request that changes. After `ready`, they ask for the rest.
#[derive(Default)]
struct ForPrograms {
    /// The open requests. One that a rule settles at once is never reported.
    open: HashSet<Id>,
}

pub(super) fn router() -> Router<Arc<App>> {
    Router::new()
        .route("/live", get(open::<ForPages>))
        .route(&format!("{}/events", api::ROOT), get(open::<ForPrograms>))
}

async fn open<T: Subscriber>(State(app): State<Arc<App>>) -> impl IntoResponse {
    let (sender, receiver) = mpsc::channel(16);
    thread::spawn(move || {
        let stream = Stream(sender);
        let _ = match stream.follow(&app, T::default()) {
            Ok(()) => stream.send("quit", json!({})),
            Err(error) => stream.send("failure", json!(Refusal::from(&error))),
        };
    });
    Sse::new(ReceiverStream::new(receiver)).keep_alive(KeepAlive::default())
}

impl Stream {
    fn send(&self, name: &str, data: Value) -> Result<()> {
        let event = Event::default().event(name).data(data.to_string());
        self.0
            .blocking_send(Ok(event))
            .map_err(|_| Error::failed(Code::Cancelled, "nobody listens"))
    }

    /// Sends events until the server quits or the client leaves.
    fn follow(&self, app: &App, mut subscriber: impl Subscriber) -> Result<()> {
        while self.follow_database(app, &mut subscriber)? == End::DatabaseReplaced {}
        Ok(())
    }

    fn follow_database(&self, app: &App, subscriber: &mut impl Subscriber) -> Result<End> {
        let service = Service::open(app.caller.clone())?;
        let mut follower = service.follow().with_max_pause(POLL_INTERVAL);
        let mut outputs = HashMap::new();
        let mut statuses = app.status_cache.change_count();
        follower.wait(&Cancel::default(), |update| {
            if app.has_quit() || self.0.is_closed() {
                return Ok(Some(End::Closed));
            }
            // Before the records, so that the last output of a job is sent before its end.
            for (id, version) in &mut outputs {
                if mem::replace(version, service.output_version(id)) != *version {
                    self.send("output", json!({ "id": id }))?;
                }
            }
            let has_new_status =
                mem::replace(&mut statuses, app.status_cache.change_count()) != statuses;
            match update {
                Update::Replaced => return Ok(Some(End::DatabaseReplaced)),
                Update::Reset => subscriber.reset(&service, self)?,
                Update::Changes(changes) => subscriber.changed(&service, changes, self)?,
                _ if has_new_status => subscriber.changed(&service, &[], self)?,
                Update::Sweep | Update::Quiet => return Ok(None),
            }
            let version = |id: Id| (id.clone(), outputs.get(&id).copied().unwrap_or(0));
            outputs = service.trees_with_live_output()?.into_iter().map(version).collect();
            Ok(None)
        })
    }
}

impl Subscriber for ForPages {
    fn reset(&mut self, service: &Service, stream: &Stream) -> Result<()> {
        let waiting = service.approvals(false)?;
        let waiting = waiting.iter().map(|it| json!({ "id": it.approval.id, "name": it.name }));
        stream.send("change", json!({ "approvals": waiting.collect::<Vec<_>>() }))
    }

    fn changed(&mut self, service: &Service, _: &[Change], stream: &Stream) -> Result<()> {
        self.reset(service, stream)
    }
}

impl Subscriber for ForPrograms {
    fn reset(&mut self, service: &Service, stream: &Stream) -> Result<()> {
        self.open = service.approvals(false)?.into_iter().map(|it| it.approval.id).collect();
        stream.send("ready", json!(service.workload()?))
    }

    fn changed(&mut self, service: &Service, changes: &[Change], stream: &Stream) -> Result<()> {
        use ChangeKind::{Approval, Check, Forgotten, Job, Status, Tree};

        let mut sent = HashSet::new();
        for Change { tree, kind } in changes {
            match (tree, kind) {
                (Some(id), Forgotten) => stream.send("forgotten", json!({ "id": id }))?,
                (Some(id), Status(_) | Job | Check | Tree) if sent.insert(id) => {
                    for entry in service.entries_as_recorded(slice::from_ref(id))? {
                        stream.send("entry", to_json::<api::Routes>(&entry))?;
                    }
                }
                _ => {}
            }
        }
        for change in changes {
            let Approval(id) = &change.kind else { continue };
            // A request is deleted with its job.
            let Ok(entry) = service.approval(id.as_str()) else { continue };
            let is_open = entry.approval.verdict.is_none();
            let has_changed =
                if is_open { self.open.insert(id.clone()) } else { self.open.remove(id) };
            if has_changed {
                stream.send("approval", to_json::<api::Routes>(&entry))?;
            }
        }
        Ok(())
    }
}
