//! What each client takes of a call. The protocol has no way to ask, so this goes by its name.

use std::time::Duration;

/// How long a call may wait, and how much of a result reaches the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Client {
    wait: Wait,
    /// The size of a whole result that the model gets without a gap.
    pub(super) page_bytes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Wait {
    /// In seconds, unless the caller asks for another time.
    Default(u64),
    /// In seconds. Not much later the client gives the call up, whatever progress it has heard of.
    AtMost(u64),
}

impl Client {
    pub(super) fn named(name: &str) -> Self {
        let (wait, page_bytes) = match name {
            // These two wait for as long as they hear of progress.
            "claude-code" | "opencode" => (Wait::Default(600), 32 << 10),
            // It gives up after 300 s, and gives a model outside its catalog 10,000 bytes.
            "codex-mcp-client" => (Wait::AtMost(280), 9_500),
            // It gives up after 180 s, and cuts a result at 20 KiB.
            "copilot-cli" => (Wait::AtMost(160), 9_500),
            // It gives up after 600 s, and cuts a result at 40,000 characters.
            "gemini-cli-mcp-client" => (Wait::AtMost(580), 32 << 10),
            // The protocol's TypeScript library gives up after 60 s, and VS Code takes 8 KiB.
            _ => (Wait::Default(50), 8_000),
        };
        Self { wait, page_bytes }
    }

    /// How long to wait in a call that asks for `seconds`.
    pub(super) fn wait(self, seconds: Option<u32>) -> Duration {
        Duration::from_secs(match (self.wait, seconds.map(u64::from)) {
            (Wait::Default(default) | Wait::AtMost(default), None) => default,
            (Wait::Default(_), Some(asked)) => asked,
            (Wait::AtMost(max), Some(asked)) => asked.min(max),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_returns_before_its_client_gives_up() {
        let wait = |name, asked| Client::named(name).wait(asked).as_secs();
        for (name, timeout) in
            [("codex-mcp-client", 300), ("copilot-cli", 180), ("gemini-cli-mcp-client", 600)]
        {
            assert!(wait(name, None) < timeout && wait(name, Some(3600)) < timeout, "{name}");
            assert_eq!(wait(name, Some(5)), 5);
        }
        assert!(wait("another", None) < 60);
        assert_eq!(wait("another", Some(3600)), 3600);
    }
}
