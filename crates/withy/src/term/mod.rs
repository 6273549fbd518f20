//! Terminal output. Results go to stdout; progress, warnings and errors go to stderr.
//!
//! All text passes through [`Text`], which removes control sequences, so nothing that an agent or
//! a repository says can drive the terminal.

pub(crate) mod activity;
pub(crate) mod blocker;
pub(crate) mod check;
pub(crate) mod convoy;
pub(crate) mod land;
pub(crate) mod patch;
pub(crate) mod removal;
pub(crate) mod summary;
pub(crate) mod table;

use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use withy_jobs::{Code, Error, Hint, Result};
use withy_os::Cancel;
use withy_trees::{IoContext, Notes};

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();
pub(crate) const WARNING: Style = AnsiColor::Yellow.on_default();
pub(crate) const ACCENT: Style = AnsiColor::Cyan.on_default();

/// Printed only if a command was refused as a whole.
pub(crate) const UNCHANGED: &str = "Nothing was changed.";

/// Marks the place where a bounded log dropped its middle.
pub(crate) const LOG_GAP: &str = "output is left out here, to bound the log";

/// Styled text that is safe to show.
#[derive(Debug, Default)]
pub(crate) struct Text(String);

impl Text {
    pub(crate) fn put(&mut self, style: Style, text: impl Display) -> &mut Self {
        let _ = write!(self.0, "{style}{}{style:#}", sanitize(&text.to_string()));
        self
    }

    pub(crate) fn line(&mut self, style: Style, text: impl Display) -> &mut Self {
        self.put(style, text).0.push('\n');
        self
    }

    /// Adds `text` with `margin` before each of its lines, so that none can pose as Withy's own.
    pub(crate) fn quote(&mut self, margin: &str, style: Style, text: &str) -> &mut Self {
        for line in sanitize(text).lines() {
            let _ = writeln!(self.0, "{DIM}{margin}{DIM:#}{style}{line}{style:#}");
        }
        self
    }

    /// Adds `label: text`, with any further lines of `text` indented.
    pub(crate) fn labelled(&mut self, style: Style, label: &str, text: impl Display) -> &mut Self {
        let text = sanitize(&text.to_string());
        let (first, rest) = text.split_once('\n').unwrap_or((&text, ""));
        self.put(style, label).put(style, ": ").line(PLAIN, first).quote("  ", PLAIN, rest)
    }

    pub(crate) fn append(&mut self, other: &Self) -> &mut Self {
        self.0.push_str(&other.0);
        self
    }

    /// Returns the text styled for stderr, for a library that does the writing itself.
    pub(crate) fn for_stderr(&self) -> String {
        match anstream::AutoStream::choice(&io::stderr()) {
            anstream::ColorChoice::Never => anstream::adapter::strip_str(&self.0).to_string(),
            _ => self.0.clone(),
        }
    }

    pub(crate) fn print(&self) -> Result<()> {
        written(anstream::stdout().lock().write_all(self.0.as_bytes()))
    }

    /// Writes to stderr. A failure to write there must not fail the command.
    pub(crate) fn eprint(&self) {
        let _ = anstream::stderr().lock().write_all(self.0.as_bytes());
    }
}

/// Strips escape sequences and control characters from `text`, except newlines and tabs.
pub(crate) fn sanitize(text: &str) -> String {
    let mut clean = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        if !line.contains(is_control) {
            clean.push_str(line);
            continue;
        }
        // Line by line, so that an unfinished sequence cannot swallow all that follows.
        let (body, end) = line.strip_suffix('\n').map_or((line, ""), |body| (body, "\n"));
        let body = anstream::adapter::strip_str(body).to_string();
        let body = body.trim_end_matches('\r').replace('\r', "\n");
        clean.extend(body.chars().filter(|&c| !is_control(c)).chain(end.chars()));
    }
    clean
}

/// Escapes the control characters in `text`. A user who is asked to allow something must see all of it.
pub(crate) fn escape_controls(text: &str) -> String {
    text.chars()
        .map(|c| if is_control(c) { c.escape_default().to_string() } else { c.into() })
        .collect()
}

/// Whether `c` is a control character or a bidirectional override.
pub(crate) fn is_control(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Prints one of Withy's own status lines to stderr.
pub(crate) fn say(text: impl Display) {
    Text::default().labelled(ACCENT, "withy", text).eprint();
}

pub(crate) fn warn(text: impl Display) {
    Text::default().labelled(WARNING, "warning", text).eprint();
}

/// Formats an error as one warning: its message, then its hint.
pub(crate) fn with_hint(error: &Error) -> Hint {
    let message = Hint::from(error.to_string());
    error.hint.iter().fold(message, |message, hint| message.then("; ").then(hint.clone()))
}

pub(crate) fn tell(notes: &Notes) {
    notes.remarks.iter().for_each(say);
    notes.warnings.iter().for_each(warn);
}

/// Whether a user is at the terminal to answer prompts.
pub(crate) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Prompts for a yes. Any other answer, or a cancellation, is a no.
pub(crate) fn confirm(question: impl Display, cancel: &Cancel) -> bool {
    Text::default().put(BOLD, format_args!("{question} [y/N] ")).eprint();
    // In a thread, because a signal does not end the read.
    let reader = std::thread::spawn(|| io::stdin().lines().next());
    cancel.poll(|| Ok::<_, Error>(reader.is_finished().then_some(()))).is_ok()
        && matches!(reader.join(), Ok(Some(Ok(answer))) if matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Prints one line of a result.
pub(crate) fn print(text: impl Display) -> Result<()> {
    Text::default().line(PLAIN, text).print()
}

/// Prints bytes for another program to read.
pub(crate) fn print_bytes(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    written(stdout.write_all(bytes).and_then(|()| stdout.flush()))
}

/// Prints a path as a line of its own, byte for byte, so that `cd` can take it.
pub(crate) fn print_path(path: &std::path::Path) -> Result<()> {
    print_bytes(&[withy_os::raw::bytes(path), b"\n"].concat())
}

pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    print_safely(serde_json::to_string_pretty(value))
}

/// Prints one value of a stream.
pub(crate) fn print_json_line(value: &impl Serialize) -> Result<()> {
    print_safely(serde_json::to_string(value))
}

fn print_safely(json: serde_json::Result<String>) -> Result<()> {
    let json = json.map_err(io::Error::from).cannot("write JSON")?;
    // JSON allows some control characters unescaped. They occur only in strings, where `\u` is valid.
    let mut safe = String::with_capacity(json.len() + 1);
    for c in json.chars().chain(['\n']) {
        let _ = if is_control(c) {
            write!(safe, "\\u{:04x}", u32::from(c))
        } else {
            safe.write_char(c)
        };
    }
    print_bytes(safe.as_bytes())
}

/// Prints the error that ended a whole command.
pub(crate) fn report_outcome(error: &Error) {
    if error.kind == withy_jobs::ErrorKind::Refused {
        report(&error.clone().note(UNCHANGED));
    } else {
        report(error);
    }
}

/// Prints an error in one part of a command, whose other parts may have changed things.
pub(crate) fn report(error: &Error) {
    let mut text = Text::default();
    text.put(BAD.bold(), "error: ").line(PLAIN, &error.message);
    if let Some(hint) = &error.hint {
        text.labelled(ACCENT, "hint", hint);
    }
    text.eprint();
}

pub(crate) fn written(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            Err(Error::failed(Code::ClosedPipe, ""))
        }
        other => other.cannot("write the output"),
    }
}

/// Formats a number with its noun, as in "1 file" or "2 files".
pub(crate) fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::sanitize;

    #[test]
    fn controls_are_removed_and_text_is_kept() {
        assert_eq!(sanitize("\x1b[31mred\x1b[0m\tä\r\n"), "red\tä\n");
        assert_eq!(sanitize("\x1b]0;title\x07a\x1b]52;c;never ended\nb"), "a\nb");
        assert_eq!(sanitize("10%\r20%\x08\x07\u{9b}2J\u{202e}"), "10%\n20%2J");
    }
}
