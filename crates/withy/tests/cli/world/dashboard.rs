//! `withy ui` and two clients for it: a bare HTTP client, and a real browser.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use super::process::Started;
use super::{Run, World};

pub(crate) struct Dashboard<'a> {
    pub(crate) host: String,
    pub(crate) token: String,
    pub(crate) server: Started<'a>,
    world: &'a World,
}

/// A response whose body has not been read yet.
pub(crate) struct Response {
    pub(crate) status: u16,
    head: Vec<String>,
    body: BufReader<TcpStream>,
}

impl World {
    pub(crate) fn dashboard(&self) -> Dashboard<'_> {
        let server = self.start("ui --no-open");
        server.await_output("the dashboard is up");
        let address = server.stdout();
        let address = address.trim_end().strip_prefix("http://").unwrap();
        let (host, token) = address.split_once("/?token=").unwrap();
        Dashboard { host: host.into(), token: token.into(), server, world: self }
    }

    /// A command for `program`, in the directory of the browser tests.
    pub(crate) fn browser_command(&self, program: &str) -> Command {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/browser").join(program);
        let mut command = self.command(if program.ends_with(".js") { "node" } else { "bash" });
        command.arg(path);
        command
    }
}

impl Dashboard<'_> {
    /// Sends `line`, such as `GET /`, with just these headers. `HOST` in them is the server's own.
    pub(crate) fn ask(&self, line: &str, headers: &[&str], body: &str) -> Response {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let headers = headers.join("\r\n").replace("HOST", &self.host);
        // Version 1.0 has no chunks, and ends an answer by closing.
        write!(stream, "{line} HTTP/1.0\r\n{headers}\r\n\r\n{body}").unwrap();
        let mut body = BufReader::new(stream);
        let lines = body.by_ref().lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        Response { status: head[0].split(' ').nth(1).unwrap().parse().unwrap(), head, body }
    }

    /// Sends a request with the token, as an API client does.
    pub(crate) fn call(&self, line: &str, body: &str) -> Response {
        let token = format!("Authorization: Bearer {}", self.token);
        self.ask(line, &["Host: HOST", &token, &format!("Content-Length: {}", body.len())], body)
    }

    #[track_caller]
    pub(crate) fn get(&self, route: &str) -> Value {
        self.call(&format!("GET /api/v1{route}"), "").json(200)
    }

    #[track_caller]
    pub(crate) fn post(&self, route: &str, body: Value) -> Value {
        self.call(&format!("POST /api/v1{route}"), &body.to_string()).json(200)
    }

    /// Asserts that the request fails with this status and error code.
    #[track_caller]
    pub(crate) fn refuses(&self, route: &str, body: Value) -> String {
        let answer = self.call(&format!("POST /api/v1{route}"), &body.to_string());
        let status = answer.status;
        format!("{status} {}", answer.json(status)["error"]["code"].as_str().unwrap())
    }

    /// The body that the first form on `page` posts to `route`, apart from its input fields. With
    /// `#ID`, the search starts at that element.
    #[track_caller]
    pub(crate) fn body_of(&self, page: &str, route: &str) -> Value {
        let (page, anchor) = page.split_once('#').unwrap_or((page, ""));
        let html = self.call(&format!("GET {page}"), "").text(200);
        let html = &html[html.find(&format!(r#"id="{anchor}""#)).unwrap_or(0)..];
        let form = format!(r#"action="/api/v1{route}" data-body=""#);
        let (_, rest) = html.split_once(&form).unwrap_or_else(|| panic!("no {route} in {html}"));
        serde_json::from_str(&rest.split('"').next().unwrap().replace("&quot;", "\"")).unwrap()
    }

    /// A request body that expects the current diff of the tree `name`.
    pub(crate) fn expecting_diff(&self, name: &str) -> Value {
        json!({ "expect": [self.get(&format!("/trees/{name}/diff"))["fingerprint"]] })
    }

    /// Runs the browser test `script`, which must pass.
    #[track_caller]
    pub(crate) fn browse(&self, script: &str, environment: &[(&str, String)]) -> Run {
        let mut command = self.world.browser_command(script);
        command.env("DASHBOARD", format!("http://{}/?token={}", self.host, self.token));
        self.world.run(command.envs(environment.iter().cloned())).ok()
    }
}

impl Response {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    #[track_caller]
    pub(crate) fn text(self, status: u16) -> String {
        let text = std::io::read_to_string(self.body).unwrap();
        assert_eq!(self.status, status, "{text}");
        text
    }

    #[track_caller]
    pub(crate) fn json(self, status: u16) -> Value {
        serde_json::from_str(&self.text(status)).unwrap()
    }

    /// Reads a stream up to an event called `name` that `fits`.
    #[track_caller]
    pub(crate) fn await_event(&mut self, name: &str, fits: impl Fn(&Value) -> bool) -> Value {
        let (heading, mut lines) = (format!("event: {name}"), self.body.by_ref().lines());
        let mut comments = 0;
        loop {
            let line = lines.next().expect("the stream has ended").unwrap();
            // An idle stream sends one every 15 seconds.
            comments += usize::from(line.starts_with(':'));
            assert!(comments < 4, "gave up waiting for `{name}`");
            if line == heading {
                let data = lines.next().unwrap().unwrap();
                let data = serde_json::from_str(data.strip_prefix("data: ").unwrap()).unwrap();
                if fits(&data) {
                    return data;
                }
            }
        }
    }
}
