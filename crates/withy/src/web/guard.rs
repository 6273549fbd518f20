//! Access control: admits only the local user, and no request from another site's page.
//!
//! No secret is in a cookie, because a browser sends its cookies to every port, and so to a job's own
//! server. A browser keeps a key in the storage of this port, and the script sends it with each
//! request. A navigation cannot carry it, and gets an empty page whose script fetches the real one.

use std::sync::{Arc, Mutex};

use axum::extract::{Request, State};
use axum::http::header::{ACCEPT, AUTHORIZATION, HOST, LOCATION, ORIGIN};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use constant_time_eq::constant_time_eq;
use serde::Deserialize;
use withy_jobs::{Code, Error, Result};
use withy_trees::IoContext;

use super::call::{Client, error_response};
use super::{api, pages};

/// 200 bits.
const SECRET_CHARS: usize = 40;
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS: [(&str, &str); 6] = [
    ("content-security-policy", POLICY),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

/// The secrets of one server. It writes none of them to the disk.
#[derive(Debug)]
pub(super) struct Guard {
    port: u16,
    token: String,
    /// The secret that a browser receives in exchange for a token.
    key: String,
    one_time_token: Mutex<Option<String>>,
}

#[derive(Deserialize)]
struct TokenQuery {
    token: String,
}

impl Guard {
    pub(super) fn new(port: u16) -> Result<Self> {
        Ok(Self { port, token: secret()?, key: secret()?, one_time_token: Mutex::default() })
    }

    pub(super) fn address(&self) -> String {
        self.address_with(&self.token)
    }

    pub(super) fn one_time_address(&self) -> Result<String> {
        let token = secret()?;
        let address = self.address_with(&token);
        self.one_time_token.lock().iter_mut().for_each(|slot| **slot = Some(token.clone()));
        Ok(address)
    }

    fn address_with(&self, token: &str) -> String {
        format!("http://127.0.0.1:{}/?token={token}", self.port)
    }

    /// Returns the response for a request that must not reach the routes.
    fn intercept(&self, request: &Request) -> Result<Option<Response>> {
        let headers = request.headers();
        // Any other name may be one that a site has pointed at this machine.
        let hosts = ["127.0.0.1", "localhost"].map(|name| format!("{name}:{}", self.port));
        let host = text(headers, HOST).next().filter(|host| hosts.iter().any(|own| own == host));
        let host = host.ok_or_else(|| forbidden("the request is for another host"))?;
        if headers.get_all(ORIGIN).iter().any(|origin| *origin != format!("http://{host}")) {
            return Err(forbidden("the request comes from another site"));
        }

        let is_read = request.method().is_safe();
        let path = request.uri().path();
        let query = serde_urlencoded::from_str(request.uri().query().unwrap_or_default());
        if let Ok(TokenQuery { token }) = query
            && is_read
            && (is_same(&token, &self.token) || self.take_one_time_token(&token))
        {
            let location = format!("http://{host}{path}#key={}", self.key);
            return Ok(Some((StatusCode::SEE_OTHER, [(LOCATION, location)]).into_response()));
        }

        let is_navigation = is_read
            && !path.starts_with(api::ROOT)
            && text(headers, ACCEPT).any(|kinds| kinds.contains("text/html"));
        // The assets hold no secret, and the empty page needs them.
        if self.has_valid_bearer(headers) || path.starts_with("/assets/") {
            Ok(None)
        } else if is_navigation {
            Ok(Some(pages::shell()))
        } else {
            Err(Error::refused(Code::Unauthorized, "the token is missing, or is that of an earlier start")
                .hint("open the address that `withy ui` has printed; a program sends its token as `Authorization: Bearer TOKEN`"))
        }
    }

    fn has_valid_bearer(&self, headers: &HeaderMap) -> bool {
        let mut given = text(headers, AUTHORIZATION).filter_map(|value| value.split_once(' '));
        given.any(|(scheme, secret)| {
            scheme.eq_ignore_ascii_case("bearer")
                && (is_same(secret, &self.token) || is_same(secret, &self.key))
        })
    }

    fn take_one_time_token(&self, token: &str) -> bool {
        let slot = self.one_time_token.lock();
        slot.is_ok_and(|mut slot| slot.take_if(|own| is_same(token, own)).is_some())
    }
}

pub(super) async fn admit(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match guard.intercept(&request) {
        Err(error) => error_response(request.uri().path(), Client::Program, &error),
        Ok(Some(response)) => response,
        Ok(None) => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn secret() -> Result<String> {
    withy_os::random_name(SECRET_CHARS).cannot("make a token")
}

fn is_same(given: &str, secret: &str) -> bool {
    constant_time_eq(given.as_bytes(), secret.as_bytes())
}

fn text(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok())
}

fn forbidden(why: &str) -> Error {
    Error::refused(Code::Forbidden, why).hint("use the address that `withy ui` has printed")
}
