//! Server-sent events: a short stream for pages, and a full one for programs.
//!
//! Each stream has a thread that compares the present with what it last told. A reader that stalls
//! blocks only that thread, and then gets the sum of what it has missed.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::routing::get;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use withy_jobs::{Code, Error, Result, Service};
use withy_store::{Id, Outline};

use super::{App, api};
use crate::json::Refusal;

const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// What a stream makes of changed records.
trait Subscriber: Default {
    fn tell(&mut self, service: &Service, stream: &Stream) -> Result<()>;
}

struct Stream(mpsc::Sender<Result<Event, Infallible>>);

/// Pages fetch themselves again, and only need to know when.
#[derive(Default)]
struct ForPages;

/// What a program has been told. At first it is told nothing, and asks for what it needs.
#[derive(Default)]
struct ForPrograms {
    trees: Option<HashMap<Id, Outline>>,
    approvals: HashSet<Id>,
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

    fn follow(&self, app: &App, mut subscriber: impl Subscriber) -> Result<()> {
        let service = Service::open(app.caller.clone())?;
        let store = service.trees().store();
        let (mut told, mut marks) = (None, HashMap::new());
        while !app.has_quit() && !self.0.is_closed() {
            let version = Some((store.version_of_others()?, app.status_cache.news()));
            // Before the records, so that the last output of a job is told before its end.
            for (id, mark) in &mut marks {
                if std::mem::replace(mark, service.output_version(id)) != *mark {
                    self.send("output", json!({ "id": id }))?;
                }
            }
            if std::mem::replace(&mut told, version) != version {
                let writing = store.active_jobs()?.into_iter().chain(store.unfinished_checks()?);
                marks =
                    writing.map(|id| (id.clone(), marks.get(&id).copied().unwrap_or(0))).collect();
                subscriber.tell(&service, self)?;
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }
}

impl Subscriber for ForPages {
    fn tell(&mut self, service: &Service, stream: &Stream) -> Result<()> {
        let waiting = service.approvals(false)?;
        let waiting = waiting.iter().map(|it| json!({ "id": it.approval.id, "name": it.name }));
        stream.send("change", json!({ "approvals": waiting.collect::<Vec<_>>() }))
    }
}

impl Subscriber for ForPrograms {
    fn tell(&mut self, service: &Service, stream: &Stream) -> Result<()> {
        let store = service.trees().store();
        let (outlines, open) = (store.outlines("")?, service.approvals(false)?);
        let mut known = std::mem::replace(
            &mut self.approvals,
            open.iter().map(|it| it.approval.id.clone()).collect(),
        );
        let present =
            outlines.iter().map(|outline| (outline.id.clone(), outline.clone())).collect();
        let Some(mut before) = self.trees.replace(present) else {
            return stream.send("ready", json!(service.workload()?));
        };

        let changed =
            outlines.into_iter().rev().filter(|now| before.remove(&now.id).as_ref() != Some(now));
        for id in changed.map(|outline| outline.id) {
            for entry in service.entries_as_recorded(&[id])? {
                stream.send("entry", json!(entry))?;
            }
        }
        before.keys().try_for_each(|id| stream.send("forgotten", json!({ "id": id })))?;
        for entry in open.iter().filter(|entry| !known.remove(&entry.approval.id)) {
            stream.send("approval", json!(entry))?;
        }
        for settled in known.iter().filter_map(|id| service.approval(id.as_str()).ok()) {
            stream.send("approval", json!(settled))?;
        }
        Ok(())
    }
}
