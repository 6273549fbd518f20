//! The JSON API. One table defines both the routes and their OpenAPI document.

mod approvals;
mod hints;
mod home;
mod jobs;
mod land;
mod landing;
mod launch;
mod library;
mod openapi;
mod trees;

use axum::http::Method;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use withy_jobs::{Entry, Hint, Result};
use withy_store::{Id, TreeRecord};

use super::call::{Call, Route, as_json};
use crate::json::Refusal;
use openapi::Document;

pub(super) use hints::Routes;
pub(super) use jobs::LogQuery;

pub(super) const ROOT: &str = "/api/v1";

#[derive(Default)]
struct Api {
    routes: Vec<Route>,
    document: Document,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NoInput {}

/// An entry, with what the user should know about what was done to it.
#[derive(Serialize, JsonSchema)]
struct Noted {
    #[serde(flatten)]
    entry: Entry,
    remarks: Vec<Hint>,
}

/// The result for one tree among several. A failure does not stop the others.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "Outcome_of_{T}")]
enum Outcome<T> {
    Done(T),
    Failed {
        id: Option<Id>,
        repo: String,
        #[serde(flatten)]
        refusal: Refusal,
    },
}

fn table() -> Api {
    let mut api = Api::default();
    for add in [
        launch::add,
        jobs::add,
        approvals::add,
        land::add,
        landing::add,
        trees::add,
        library::add,
        home::add,
    ] {
        add(&mut api);
    }
    api
}

pub(super) fn routes() -> Vec<Route> {
    let Api { mut routes, document } = table();
    let document = document.finish();
    let path = format!("{ROOT}/openapi.json");
    routes.push(Route::new(Method::GET, path, move |_, NoInput {}| Ok(as_json(&document))));
    routes
}

impl Api {
    fn get<I, O>(&mut self, path: &str, summary: &str, run: fn(&Call, I) -> Result<O>)
    where
        I: DeserializeOwned + JsonSchema + 'static,
        O: Serialize + JsonSchema + 'static,
    {
        self.add(Method::GET, path, summary, run);
    }

    fn post<I, O>(&mut self, path: &str, summary: &str, run: fn(&Call, I) -> Result<O>)
    where
        I: DeserializeOwned + JsonSchema + 'static,
        O: Serialize + JsonSchema + 'static,
    {
        self.add(Method::POST, path, summary, run);
    }

    fn add<I, O>(
        &mut self,
        method: Method,
        path: &str,
        summary: &str,
        run: fn(&Call, I) -> Result<O>,
    ) where
        I: DeserializeOwned + JsonSchema + 'static,
        O: Serialize + JsonSchema + 'static,
    {
        self.document.describe::<I, O>(&method, path, summary);
        let answer =
            move |call: &Call, input| Ok(as_json(&call.client.to_json(&run(call, input)?)));
        self.routes.push(Route::new(method, format!("{ROOT}{path}"), answer));
    }
}

impl<T> Outcome<T> {
    fn of(tree: &TreeRecord, result: Result<T>) -> Self {
        result.map_or_else(
            |error| Self::Failed {
                id: Some(tree.id.clone()),
                repo: tree.source.display().to_string(),
                refusal: Refusal::from(&error),
            },
            Self::Done,
        )
    }
}

/// Runs `act` for each of `trees`. With a single tree, its error fails the request.
fn each<T>(
    trees: &[TreeRecord],
    act: impl FnMut(&TreeRecord) -> Result<T>,
) -> Result<Vec<Outcome<T>>> {
    outcomes(trees, trees.iter().map(act))
}

/// Pairs `trees` with their `results`. With a single tree, its error fails the request.
fn outcomes<T>(
    trees: &[TreeRecord],
    results: impl Iterator<Item = Result<T>>,
) -> Result<Vec<Outcome<T>>> {
    if trees.len() == 1 {
        return results.map(|result| result.map(Outcome::Done)).collect();
    }
    Ok(trees.iter().zip(results).map(|(tree, result)| Outcome::of(tree, result)).collect())
}
