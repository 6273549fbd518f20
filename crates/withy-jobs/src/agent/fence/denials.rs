//! Finding the writes that the fence has refused in a program's output, and explaining them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use withy_os::Fence;

use super::Places;
use crate::context::Context;

/// The system's message for a refused write, without its first letter, whose case varies.
const REFUSED: &str =
    if cfg!(target_os = "macos") { "peration not permitted" } else { "ead-only file system" };

/// How much earlier output is kept. Cargo names the path three lines before the cause.
const CONTEXT_BYTES: usize = 4 << 10;
const CONTEXT_LINES: usize = 3;

const MAX_WRITES: usize = 100;
const MAX_NOTES: usize = 3;

const QUOTES: [(char, char); 4] = [('\'', '\''), ('"', '"'), ('`', '`'), ('‘', '’')];

/// The paths in a program's messages about refused writes.
#[derive(Debug, Default)]
pub(crate) struct Denials {
    recent: String,
    writes: Vec<Write>,
}

#[derive(Debug, PartialEq, Eq)]
struct Write {
    path: String,
    kind: Kind,
}

/// What a message says was being done to its path.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    MakeDir,
    /// Writing a new file, which then takes its place.
    Replace,
    Other,
}

impl Denials {
    /// Reads the next piece of output, which may end in the middle of a line.
    pub(crate) fn read(&mut self, output: &str) {
        self.recent.push_str(output);
        if self.recent.contains(REFUSED) {
            let whole = self.recent.rfind('\n').unwrap_or(0);
            let lines: Vec<_> = self.recent[..whole].lines().collect();
            for (number, line) in lines.iter().enumerate().filter(|(_, it)| it.contains(REFUSED)) {
                for write in writes_in(line, &lines[number.saturating_sub(CONTEXT_LINES)..number]) {
                    if self.writes.len() < MAX_WRITES && !self.writes.contains(&write) {
                        self.writes.push(write);
                    }
                }
            }
        }
        if let Some(excess @ 1..) = self.recent.len().checked_sub(CONTEXT_BYTES) {
            let start = self.recent.ceil_char_boundary(excess);
            // Half a line would give half a path.
            let end = self.recent[start..].find('\n').map_or(self.recent.len(), |at| start + at);
            self.recent.drain(..end);
        }
    }

    /// Says which of the paths `fence` closes, and what to do about each. Relative ones are taken
    /// to start from `cwd`.
    pub(crate) fn explain(mut self, cx: &Context, fence: &Fence, cwd: &Path) -> Vec<String> {
        self.read("\n");
        let home = Places::of(&cx.caller.environment).home;
        let home = home.and_then(|home| withy_os::real_path(&home).ok());
        let mut named = BTreeSet::new();
        let note = |write: &Write| {
            let path = fence.blocks(&cwd.join(&write.path))?;
            let (place, advice) = match fence.label_for(&path) {
                Some((place, what)) => (place.into(), format!("{} is {what}", place.display())),
                None => {
                    let place = place_to_open(&path, write.kind, home.as_deref());
                    let setting = match home.as_ref().and_then(|it| place.strip_prefix(it).ok()) {
                        Some(rest) => Path::new("~").iter().chain(rest).collect(),
                        None => place.clone(),
                    };
                    let setting = toml_edit::Value::from(setting.to_string_lossy().as_ref());
                    let config = cx.caller.config_file.display();
                    (place, format!("to allow it, add {setting} to `[fence] writable` in {config}"))
                }
            };
            let note = format!("the fence refused a write to {}: {advice}", path.display());
            named.insert(place).then_some(note)
        };
        self.writes.iter().filter_map(note).take(MAX_NOTES).collect()
    }
}

/// The least that must be writable for a write to `path` to succeed, even through a new file that
/// replaces it.
fn place_to_open(path: &Path, kind: Kind, home: Option<&Path>) -> PathBuf {
    let outermost_missing = path.ancestors().take_while(|it| !it.exists()).last();
    let parent = path.parent().unwrap_or(path);
    match outermost_missing {
        Some(missing) if kind == Kind::MakeDir || missing != path => missing,
        None if path.is_dir() || (Some(parent) == home && kind != Kind::Replace) => path,
        _ => parent,
    }
    .into()
}

/// The paths that `line` complains about, or else those of the nearest of the lines `before` it.
fn writes_in(line: &str, before: &[&str]) -> Vec<Write> {
    let (start, end) = line.split_once(REFUSED).unwrap_or_default();
    let start = start.trim_end_matches(char::is_alphabetic).trim_end_matches([' ', ':', '(']);
    // Shells start with their own path, and a line number.
    let last_part = start.rsplit(": ").next().unwrap_or_default();
    let here = [quoted(end), unquoted(end), quoted(last_part), unquoted(last_part)];
    let earlier =
        before.iter().rev().flat_map(|line| [(line, quoted(line)), (line, unquoted(line))]);
    let is_cause = last_part.trim().is_empty() || last_part.ends_with("Caused by");
    let last_word = last_part.rsplit(' ').take(1).collect();
    let mut attempts = here
        .into_iter()
        .map(|paths| (&line, paths))
        .chain(earlier.filter(|_| is_cause))
        .chain((!is_cause).then_some((&line, last_word)));
    let Some((line, paths)) = attempts.find(|(_, paths)| !paths.is_empty()) else {
        return Vec::new();
    };
    // Python names the call only in its traceback.
    let is_in_traceback = before.iter().any(|it| it.contains("mkdir(") || it.contains("makedirs"));
    let kind = if is_in_traceback || line.contains("mkdir") || line.contains("directory") {
        Kind::MakeDir
    } else if [" lock ", "rename", "move "].iter().any(|verb| line.contains(verb)) {
        Kind::Replace
    } else {
        Kind::Other
    };
    // In a note, backquotes would let the program suggest commands in Withy's name.
    let paths = paths.into_iter().filter(|it| !it.contains(|c: char| c == '`' || c.is_control()));
    paths.map(|path| Write { path: path.into(), kind }).collect()
}

fn quoted(text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    let mut next = Some(text);
    // An apostrophe inside a word opens nothing.
    while let Some(word) = next {
        let quote = |&(open, close): &(char, char)| word.strip_prefix(open)?.split_once(close);
        let quote = QUOTES.iter().find_map(quote);
        found.extend(quote.map(|(path, _)| path));
        next = quote.map_or(word, |(_, rest)| rest).split_once(' ').map(|(_, rest)| rest);
    }
    found
}

/// Each part of `text` from a word that starts a path up to the next such word.
fn unquoted(text: &str) -> Vec<&str> {
    let text = text.split(" (").next().unwrap_or_default();
    let words = [0].into_iter().chain(text.match_indices(' ').map(|(at, _)| at + 1));
    let is_path = |&at: &usize| ["/", "./", "../"].iter().any(|it| text[at..].starts_with(it));
    let starts: Vec<_> = words.filter(is_path).chain([text.len()]).collect();
    starts.windows(2).map(|pair| text[pair[0]..pair[1]].trim_end_matches([' ', ':'])).collect()
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn the_path_is_found_in_each_tools_message_however_it_is_cut_up() {
        for message in [
            "/bin/sh: 1: cannot create /a b/c: Read-only file system",
            "/usr/bin/bash: line 1: /a b/c: Read-only file system",
            "zsh:1: read-only file system: /a b/c",
            "touch: cannot touch '/a b/c': Read-only file system",
            "mkdir: cannot create directory ‘/a b/c’: Read-only file system",
            "sh: can't create '/a b/c': Read-only file system",
            "Error: EROFS: read-only file system, open '/a b/c'",
            "OSError: [Errno 30] Read-only file system: '/a b/c'",
            "error: failed to open `/a b/c`\n\nCaused by:\n  Read-only file system (os error 30)",
            "error: failed to open: /a b/c\n\nCaused by:\n  Read-only file system (os error 30)",
            "error: Failed to write `/a b/c`\n  Caused by: Read-only file system (os error 30)",
            "Caused by: Read-only file system (os error 30) at path \"/a b/c\"",
            "go: could not create module cache: mkdir /a b/c: read-only file system",
            "java.io.FileNotFoundException: /a b/c (Read-only file system)",
            "Exception in thread \"main\" java.nio.file.FileSystemException: /a b/c: Read-only file system",
            "fatal: Unable to create '/a b/c': Read-only file system",
            "error: could not lock config file /a b/c: Read-only file system",
            "x.rb:1:in 'File#initialize': Read-only file system @ rb_sysopen - /a b/c (Errno::EROFS)",
        ] {
            let mut denials = Denials::default();
            denials.read(&"/noise\n".repeat(1000));
            message.split_inclusive(|_| true).chain(["\n"]).for_each(|piece| denials.read(piece));
            let paths: Vec<_> = denials.writes.iter().map(|write| &write.path).collect();
            assert_eq!(paths, ["/a b/c"], "{message}");
        }
    }
}
