//! A job's activity as lines. Withy's own start with `withy:`, and the agent's with a margin.

use withy_agents::Event;
use withy_jobs::Happening;

use super::{BAD, BOLD, DIM, NOTABLE, OWN, PLAIN, Text, printable};

const MARGIN: &str = "│ ";
const OUTPUT_LINES: usize = 5;

/// Turns activity into text, piece by piece.
#[derive(Debug, Default)]
pub(crate) struct Renderer {
    /// A command's output has stopped in the middle of a line.
    mid_line: bool,
}

impl Renderer {
    pub(crate) fn render(&mut self, what: &Happening) -> Text {
        let mut text = Text::default();
        if let Happening::Agent(Event::Output { text: output }) = what {
            self.output(&mut text, output);
            return text;
        }
        if std::mem::take(&mut self.mid_line) {
            text.line(PLAIN, "");
        }
        match what {
            Happening::Withy(line) => text.labelled(OWN, "withy", line),
            Happening::Agent(event) => render_event(&mut text, event),
        };
        text
    }

    fn output(&mut self, text: &mut Text, output: &str) {
        let output = printable(output);
        let Some(last) = output.chars().last() else { return };
        let (body, ends_line) = (output.strip_suffix('\n').unwrap_or(&output), last == '\n');
        let margin = if self.mid_line { "" } else { MARGIN };
        text.put(PLAIN, format_args!("{margin}{}", body.replace('\n', &format!("\n{MARGIN}"))));
        if ends_line {
            text.line(PLAIN, "");
        }
        self.mid_line = !ends_line;
    }
}

/// The start of `what` in one line, if it tells what a job is at.
pub(crate) fn headline(what: &Happening, most_chars: usize) -> Option<String> {
    let text = match what {
        Happening::Agent(Event::Output { text }) => text.trim_end().lines().last()?.into(),
        Happening::Withy(text) | Happening::Agent(Event::Message { text }) => text.clone(),
        Happening::Agent(Event::Command { command }) => format!("$ {command}"),
        Happening::Agent(Event::Edit { paths }) => format!("edit {}", paths.join(", ")),
        Happening::Agent(Event::Tool { name, .. }) => name.clone(),
        Happening::Agent(_) => return None,
    };
    Some(printable(text.lines().next()?).chars().take(most_chars).collect())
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
            (NOTABLE, format!("rate limited, retrying: {reason}"))
        }
        Event::Retry { reason, .. } => (NOTABLE, format!("retrying the model: {reason}")),
        Event::Refused { action, reason } => (NOTABLE, format!("refused to {action}: {reason}")),
        Event::Warning { text } => (NOTABLE, format!("warning: {text}")),
    };
    text.quote(MARGIN, style, &line)
}
