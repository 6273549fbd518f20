//! Who may ask: only this machine's user, and from no other site's page.

use std::sync::{Arc, Mutex};

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, COOKIE, HOST, LOCATION, ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use constant_time_eq::constant_time_eq;
use serde::Deserialize;
use withy_jobs::{Error, Result};
use withy_trees::Context;

use super::call::refusal;

/// 200 bits.
const SECRET_CHARS: usize = 40;
const KEY: HeaderName = HeaderName::from_static("withy-key");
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

/// The secrets of one server. None is ever written to the disk.
#[derive(Debug)]
pub(super) struct Guard {
    port: u16,
    token: String,
    cookie: String,
    /// A browser shows its cookies to every port, and so to a job's own server. To change anything,
    /// a page also needs this, which it keeps in the storage of its own port.
    key: String,
    invitation: Mutex<Option<String>>,
}

#[derive(Deserialize)]
struct Arrival {
    token: String,
}

impl Guard {
    pub(super) fn new(port: u16) -> Result<Self> {
        // A browser keeps one jar for all ports.
        let cookie = format!("withy-{port}={}", secret()?);
        Ok(Self { port, token: secret()?, cookie, key: secret()?, invitation: Mutex::default() })
    }

    pub(super) fn address(&self) -> String {
        self.address_with(&self.token)
    }

    pub(super) fn invitation(&self) -> Result<String> {
        let token = secret()?;
        let address = self.address_with(&token);
        self.invitation.lock().iter_mut().for_each(|slot| **slot = Some(token.clone()));
        Ok(address)
    }

    fn address_with(&self, token: &str) -> String {
        format!("http://127.0.0.1:{}/?token={token}", self.port)
    }

    /// The answer to a request that is to go no further.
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
        let arrival = serde_urlencoded::from_str(request.uri().query().unwrap_or_default());
        if let Ok(Arrival { token }) = arrival
            && is_read
            && (is_same(&token, &self.token) || self.takes_invitation(&token))
        {
            let cookie = format!("{}; Path=/; HttpOnly; SameSite=Strict", self.cookie);
            let headers = [
                (SET_COOKIE, cookie),
                (LOCATION, format!("http://{host}{}#key={}", request.uri().path(), self.key)),
            ];
            return Ok(Some((StatusCode::SEE_OTHER, headers).into_response()));
        }

        let mut bearers = text(headers, AUTHORIZATION).filter_map(|value| value.split_once(' '));
        let mut cookies = text(headers, COOKIE).flat_map(|value| value.split(';'));
        if bearers.any(|(scheme, token)| {
            scheme.eq_ignore_ascii_case("bearer") && is_same(token, &self.token)
        }) {
            Ok(None)
        } else if !cookies.any(|cookie| is_same(cookie.trim(), &self.cookie)) {
            Err(Error::refused("unauthorized", "the token is missing, or is that of an earlier start")
                .hint("open the address that `withy ui` has printed; a program sends its token as `Authorization: Bearer TOKEN`"))
        } else if is_read {
            Ok(None)
        } else if !headers.contains_key(ORIGIN) {
            Err(forbidden("the request does not say which site it comes from"))
        } else if !text(headers, KEY).any(|key| is_same(key, &self.key)) {
            Err(forbidden("this page lacks the key to change anything"))
        } else {
            Ok(None)
        }
    }

    fn takes_invitation(&self, token: &str) -> bool {
        let slot = self.invitation.lock();
        slot.is_ok_and(|mut slot| slot.take_if(|own| is_same(token, own)).is_some())
    }
}

pub(super) async fn admit(
    State(guard): State<Arc<Guard>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match guard.intercept(&request) {
        // The style and the icon hold no secret, and the page that refuses needs them.
        Err(error)
            if error.code == "unauthorized" && request.uri().path().starts_with("/assets/") =>
        {
            next.run(request).await
        }
        Err(error) => refusal(request.uri().path(), &error),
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
    Error::refused("forbidden", why).hint("use the address that `withy ui` has printed")
}
