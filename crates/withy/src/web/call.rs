//! Turns an HTTP request into a call of the service on a blocking thread, and its result into a response.

use std::path::PathBuf;
use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{RawPathParams, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use withy_jobs::{Caller, Code, Error, ErrorKind, Result, Service};
use withy_os::Cancel;
use withy_store::{Id, TreeRecord};

use super::{App, api, pages};
use crate::hints;
use crate::json::Refusal;

/// Large enough for the largest attachment, in base64.
const MAX_BODY_BYTES: usize = 16 << 20;

/// One request that is being answered.
pub(super) struct Call {
    pub(super) service: Service,
    pub(super) app: Arc<App>,
    /// The value of the `{…}` parameter in the path.
    pub(super) subject: String,
    pub(super) client: Client,
}

/// Who has sent a request, which decides how the hints in the response are worded.
#[derive(Debug, Clone, Copy)]
pub(super) enum Client {
    Dashboard,
    Program,
}

/// A method and a path with their handler, which receives the query of a GET or the body of a POST.
pub(super) struct Route {
    pub(super) method: Method,
    pub(super) path: String,
    answer: Handler,
}

type Handler = Arc<dyn Fn(&Call, &[u8]) -> Result<Response> + Send + Sync>;

struct CancelOnDrop(Cancel);

impl Call {
    pub(super) fn tree(&self) -> Result<TreeRecord> {
        self.service.resolve(Some(&self.subject))
    }

    /// Returns the tree that the path names, or the trees of the convoy that it names.
    pub(super) fn named_trees(&self) -> Result<Vec<TreeRecord>> {
        self.service.resolve_all(std::slice::from_ref(&self.subject))
    }

    pub(super) fn convoy(&self) -> Result<Id> {
        let unknown =
            || Error::usage(Code::UnknownName, format!("there is no convoy `{}`", self.subject));
        self.service.convoy_id(&self.subject)?.ok_or_else(unknown)
    }

    pub(super) fn paths(&self, typed: &[String]) -> Vec<PathBuf> {
        typed.iter().map(|typed| self.path(typed)).collect()
    }

    /// Resolves a typed path, in which `~` is the user's home directory.
    pub(super) fn path(&self, typed: &str) -> PathBuf {
        let caller = self.service.caller();
        let typed = PathBuf::from(typed);
        match typed.strip_prefix("~").ok().zip(caller.environment.home()) {
            Some((rest, home)) => PathBuf::from(home).join(rest),
            None => caller.cwd.clone().unwrap_or_default().join(typed),
        }
    }
}

impl Client {
    /// The dashboard's script names itself in a header.
    fn of(request: &Request) -> Self {
        let name = request.headers().get("withy-client");
        if name.is_some_and(|name| name == "dashboard") { Self::Dashboard } else { Self::Program }
    }

    pub(super) fn to_json(self, value: &impl Serialize) -> Value {
        match self {
            Self::Dashboard => hints::to_json::<pages::Buttons>(value),
            Self::Program => hints::to_json::<api::Routes>(value),
        }
    }
}

impl Route {
    pub(super) fn new<Input: DeserializeOwned>(
        method: Method,
        path: String,
        answer: impl Fn(&Call, Input) -> Result<Response> + Send + Sync + 'static,
    ) -> Self {
        let is_read = method.is_safe();
        let answer = move |call: &Call, input: &[u8]| {
            let input = match input {
                _ if is_read => serde_urlencoded::from_bytes(input).map_err(malformed)?,
                [] => serde_json::from_slice(b"{}").map_err(malformed)?,
                _ => serde_json::from_slice(input).map_err(malformed)?,
            };
            answer(call, input)
        };
        Self { method, path, answer: Arc::new(answer) }
    }

    pub(super) fn mount(self, router: Router<Arc<App>>) -> Router<Arc<App>> {
        let Self { method, path, answer } = self;
        let handler = async move |State(app),
                                  subject: Result<RawPathParams, RawPathParamsRejection>,
                                  request: Request| {
            let path = request.uri().path().to_owned();
            let client = Client::of(&request);
            let subject = subject.iter().flatten().next().map(|(_, value)| value.into());
            let answered = run(app, answer, subject.unwrap_or_default(), request).await;
            answered.unwrap_or_else(|error| error_response(&path, client, &error))
        };
        let route = if method.is_safe() { routing::get(handler) } else { routing::post(handler) };
        router.route(&path, route)
    }
}

async fn run(
    app: Arc<App>,
    answer: Handler,
    subject: String,
    request: Request,
) -> Result<Response> {
    let method = request.method().clone();
    let path = request.uri().path().to_owned();
    let client = Client::of(&request);
    let is_read = method.is_safe();
    let abandoned = CancelOnDrop(Cancel::default());
    // A read is cancelled when its client disconnects. A change runs to its end.
    let (input, cancel) = if is_read {
        (request.uri().query().unwrap_or_default().to_owned().into(), abandoned.0.clone())
    } else {
        (read(request.into_body()).await?, app.caller.cancel.clone())
    };
    // The query is not logged, as it may hold the token or a search.
    let span = tracing::debug_span!("http", %method, path);
    let work = tokio::task::spawn_blocking(move || {
        let _entered = span.entered();
        let service = Service::open(Caller { cancel, ..app.caller.clone() })?;
        if !is_read {
            for error in service.recover()? {
                tracing::warn!("cannot recover: {error}");
            }
        }
        answer(&Call { service, app, subject, client }, &input)
    });
    work.await.map_err(|error| Error::failed(Code::Internal, error.to_string()))?
}

async fn read(body: Body) -> Result<Bytes> {
    let too_large = || Error::usage(Code::TooLarge, "the request is larger than 16 MiB");
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(too_large());
    }
    to_bytes(body, MAX_BODY_BYTES).await.map_err(|_| too_large())
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::usage(Code::Usage, format!("the request is wrong: {cause}"))
}

pub(super) async fn not_found(uri: Uri) -> Response {
    let path = uri.path();
    error_response(
        path,
        Client::Program,
        &Error::usage(Code::UnknownRoute, format!("there is nothing at {path}")),
    )
}

pub(super) async fn wrong_method(method: Method, uri: Uri) -> Response {
    let error = Error::usage(Code::WrongMethod, format!("{} takes no {method}", uri.path()));
    error_response(uri.path(), Client::Program, &error.hint("a GET reads, and a POST acts"))
}

/// Renders `error` as JSON or as a page, depending on `path`.
pub(super) fn error_response(path: &str, client: Client, error: &Error) -> Response {
    let status = match (error.code, error.kind) {
        (Code::Unauthorized, _) => StatusCode::UNAUTHORIZED,
        (Code::Forbidden | Code::NotPermitted, _) => StatusCode::FORBIDDEN,
        (Code::UnknownName | Code::UnknownApproval | Code::UnknownPlan | Code::UnknownRoute, _) => {
            StatusCode::NOT_FOUND
        }
        (Code::WrongMethod, _) => StatusCode::METHOD_NOT_ALLOWED,
        (Code::TooLarge, _) => StatusCode::PAYLOAD_TOO_LARGE,
        (Code::Internal, _) => StatusCode::INTERNAL_SERVER_ERROR,
        (_, ErrorKind::Usage) => StatusCode::BAD_REQUEST,
        (_, ErrorKind::Refused) => StatusCode::CONFLICT,
        (_, ErrorKind::Failed) => StatusCode::UNPROCESSABLE_ENTITY,
    };
    let body = if path.starts_with(api::ROOT) {
        as_json(&client.to_json(&Refusal::from(error)))
    } else {
        pages::failure(error)
    };
    (status, body).into_response()
}

pub(super) fn as_json(value: &Value) -> Response {
    ([(CONTENT_TYPE, "application/json")], value.to_string()).into_response()
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
