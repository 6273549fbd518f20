//! A minimal client of `withy mcp`.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::{World, until};

pub(crate) struct McpClient {
    pub(crate) server: Child,
    lines: Lines<BufReader<ChildStdout>>,
    calls: u64,
    /// The messages of the progress notifications so far.
    pub(crate) progress: Vec<String>,
}

impl McpClient {
    pub(crate) fn new(world: &World) -> Self {
        Self::start(&mut world.withy_command("mcp"))
    }

    /// Starts the server with `command`, and initialises the connection.
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(server.stdout.take().unwrap()).lines();
        let mut client = Self { server, lines, calls: 0, progress: Vec::new() };
        let info = json!({ "name": "test", "version": "1" });
        client.request(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info }),
        );
        client.send(json!({ "method": "notifications/initialized" }));
        client
    }

    pub(crate) fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    pub(crate) fn begin(&mut self, method: &str, mut params: Value) -> u64 {
        self.calls += 1;
        params["_meta"] = json!({ "progressToken": self.calls });
        self.send(json!({ "id": self.calls, "method": method, "params": params }));
        self.calls
    }

    pub(crate) fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        loop {
            let mut message: Value =
                serde_json::from_str(&self.lines.next().unwrap().unwrap()).unwrap();
            self.progress.extend(message["params"]["message"].as_str().map(String::from));
            if message["id"] == id {
                return message["result"].take();
            }
        }
    }

    #[track_caller]
    pub(crate) fn call(&mut self, name: &str, arguments: Value) -> Value {
        let mut result =
            self.request("tools/call", json!({ "name": name, "arguments": arguments }));
        assert_eq!(
            result["isError"] == true,
            result["structuredContent"]["error"].is_object(),
            "{result}"
        );
        result["structuredContent"].take()
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        until("the server has ended", || self.server.try_wait().unwrap().is_some());
    }
}
