//! The pages, and the parts that they load afterwards. Anything that needs git or the disk is a part.
//!
//! The attributes that the script acts on are described in `assets/main.js`.

mod activity;
mod approvals;
mod compare;
mod convoy;
mod dialogs;
mod facts;
mod hints;
mod job;
mod landing;
mod launch;
mod layout;
mod library;
mod maintenance;
mod markdown;
mod output;
mod overview;
mod patch;
mod plan;
mod review;
mod timeline;
mod trees;
mod widgets;

use axum::http::Method;
use axum::response::{Html, IntoResponse, Response};
use maud::{Markup, html};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use withy_jobs::{Code, Entry, Error, Result};
use withy_store::Id;

use super::call::{Call, Route};
pub(super) use hints::Buttons;
use layout::{Page, Section};

/// The query of a page that takes none.
#[derive(Deserialize)]
struct NoQuery {}

pub(super) fn routes() -> Vec<Route> {
    vec![
        page("/", overview::page),
        page("/approvals", approvals::page),
        page("/launch", launch::page),
        page("/convoys/{id}", convoy::jobs),
        page("/convoys/{id}/compare", compare::page),
        page("/convoys/{id}/review", convoy::review),
        page("/trees", trees::page),
        page("/trees/{name}", activity::page),
        page("/trees/{name}/raw", output::raw),
        page("/trees/{name}/diff", review::page),
        page("/trees/{name}/checks", output::checks),
        page("/trees/{name}/task", job::settings),
        page("/trees/{name}/snapshots", timeline::page),
        part("/parts/diff/{name}", review::diff),
        part("/parts/files/{name}", review::files),
        part("/parts/compare/{id}", compare::attempts),
        part("/parts/conflicts/{name}", compare::conflicts),
        part("/parts/plans/{id}", plan::review),
        part("/parts/apply/{name}", landing::apply),
        part("/parts/pr/{name}", landing::pull_request),
        part("/parts/remove/{name}", dialogs::remove),
        part("/parts/force/{name}", dialogs::force),
        part("/parts/apply-all/{id}", convoy::apply),
        part("/parts/discard-all/{id}", convoy::discard),
        part("/parts/new-tree", dialogs::new_tree),
        part("/parts/quit", dialogs::quit),
        part("/parts/keys", dialogs::keys),
        part("/parts/disk", maintenance::disk),
        part("/parts/gc", maintenance::gc),
        part("/parts/doctor", maintenance::doctor),
    ]
}

fn page<Query: DeserializeOwned + 'static>(
    path: &str,
    make: fn(&Call, Query) -> Result<Page>,
) -> Route {
    Route::new(Method::GET, path.into(), move |call, query| {
        let waiting = call.service.open_requests()?.len();
        Ok(respond(make(call, query)?.render(waiting)))
    })
}

/// Defines the route of a part, which shows any error in its own place.
fn part<Query: DeserializeOwned + 'static>(
    path: &str,
    make: fn(&Call, Query) -> Result<Markup>,
) -> Route {
    Route::new(Method::GET, path.into(), move |call, query| {
        Ok(respond(make(call, query).unwrap_or_else(|error| widgets::error(&error))))
    })
}

/// Returns the empty page that a browser gets before its script has sent the key.
pub(super) fn shell() -> Response {
    respond(layout::document("Loading", &html! { noscript { "The dashboard needs JavaScript." } }))
}

pub(super) fn failure(error: &Error) -> Response {
    let body = html! { div.narrow { h1 { "This cannot be shown" } (widgets::error(error)) } };
    respond(layout::bare("Not shown", &body))
}

fn respond(markup: Markup) -> Response {
    Html(markup.into_string()).into_response()
}

impl Call {
    /// Returns entries without waiting for the disk: the records, plus the cached status of their trees.
    fn entries(&self, ids: &[Id], with_size: bool) -> Result<Vec<Entry>> {
        let mut entries = self.service.entries_as_recorded(ids)?;
        self.app.status_cache.complete(&mut entries, with_size);
        Ok(entries)
    }

    /// Returns the entry of the tree that the path names.
    fn entry(&self) -> Result<Entry> {
        let gone = || Error::usage(Code::UnknownName, "this tree has just been forgotten");
        self.entries(&[self.tree()?.id], false)?.pop().ok_or_else(gone)
    }
}
