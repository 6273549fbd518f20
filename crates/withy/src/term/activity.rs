//! Renders a job's activity. Withy's own lines start with `withy:`, and the agent's with a margin.

use withy_agents::Event;
use withy_jobs::ActivityKind;

use super::table::truncate;
use super::{ACCENT, BAD, BOLD, DIM, PLAIN, Text, WARNING, sanitize};

const MARGIN: &str = "│ ";
const OUTPUT_LINES: usize = 5;

/// Renders activity incrementally.
#[derive(Debug, Default)]
pub(crate) struct Renderer {
    /// A command's output has stopped in the middle of a line.
    mid_line: bool,
}

impl Renderer {
    pub(crate) fn render(&mut self, what: &ActivityKind) -> Text {
        if let ActivityKind::Agent(Event::Output { text: output }) = what {
            let mut text = Text::default();
            self.output(&mut text, output);
            return text;
        }
        let mut text = self.end_line();
        match what {
            ActivityKind::Withy(line) => text.labelled(ACCENT, "withy", line),
            ActivityKind::Agent(event) => render_event(&mut text, event),
        };
        text
    }

    /// Ends a line that output has left open.
    pub(crate) fn end_line(&mut self) -> Text {
        let mut text = Text::default();
        if std::mem::take(&mut self.mid_line) {
            text.line(PLAIN, "");
        }
        text
    }

    fn output(&mut self, text: &mut Text, output: &str) {
        let output = sanitize(output);
        let Some(last) = output.chars().last() else { return };
        let body = output.strip_suffix('\n').unwrap_or(&output);
        let ends_line = last == '\n';
        let margin = if self.mid_line { "" } else { MARGIN };
        text.put(PLAIN, format_args!("{margin}{}", body.replace('\n', &format!("\n{MARGIN}"))));
        if ends_line {
            text.line(PLAIN, "");
        }
        self.mid_line = !ends_line;
    }
}

/// Returns a one-line summary of `what`, if it shows what the job is doing.
pub(crate) fn headline(what: &ActivityKind, max_width: usize) -> Option<String> {
    let text = match what {
        ActivityKind::Agent(Event::Output { text }) => text.trim_end().lines().last()?.into(),
        ActivityKind::Withy(text) | ActivityKind::Agent(Event::Message { text }) => text.clone(),
        ActivityKind::Agent(Event::Command { command }) => format!("$ {command}"),
        ActivityKind::Agent(Event::Edit { paths }) => format!("edit {}", paths.join(", ")),
        ActivityKind::Agent(Event::Tool { name, .. }) => name.clone(),
        ActivityKind::Agent(_) => return None,
    };
    Some(truncate(&sanitize(text.lines().next()?), max_width).into())
}

fn render_event<'a>(text: &'a mut Text, event: &Event) -> &'a mut Text {
    let (style, line) = match event {
        Event::Message { text } | Event::Output { text } => (PLAIN, text.clone()),
        Event::Command { command } => (BOLD, format!("$ {command}")),
        Event::Edit { paths } => (BOLD, format!("edit {}", paths.join(", "))),
        Event::Tool { name, detail } => (BOLD, format!("{name} {detail}")),
        Event::Finished { ok, output } => {
            let lines: Vec<_> = output.trim_end().lines().collect();
            let skipped = lines.len().saturating_sub(OUTPUT_LINES);
            let margin = format!("{MARGIN}  ");
            text.quote(&margin, DIM, if skipped > 0 { "…" } else { "" });
            text.quote(&margin, DIM, &lines[skipped..].join("\n"));
            return text.quote(&margin, BAD, if *ok { "" } else { "(failed)" });
        }
        Event::Retry { reason, rate_limited: true } => {
            (WARNING, format!("rate limited, retrying: {reason}"))
        }
        Event::Retry { reason, .. } => (WARNING, format!("retrying the model: {reason}")),
        Event::Refused { action, reason } => (WARNING, format!("refused to {action}: {reason}")),
        Event::Warning { text } => (WARNING, format!("warning: {text}")),
    };
    text.quote(MARGIN, style, &line)
}
