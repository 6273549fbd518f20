//! Computes highlighted hunks from two versions of a file.

mod highlight;

use std::ops::Range;
use std::time::Instant;

use maud::{Markup, html};
use similar::{Algorithm, DiffTag};

use highlight::Highlighter;

const CONTEXT_LINES: usize = 3;

/// One line of one version.
pub(super) struct Line {
    /// Counted from 1.
    pub(super) number: usize,
    pub(super) code: Markup,
}

/// Consecutive lines that are all unchanged or all changed.
pub(super) enum Block {
    /// Each line's old number, with the line as it is after the change.
    Same(Vec<(usize, Line)>),
    Changed {
        before: Vec<Line>,
        after: Vec<Line>,
    },
}

/// Changes that lie close together, with their context.
pub(super) struct Hunk {
    /// How many unchanged lines are left out before it.
    pub(super) skipped: usize,
    pub(super) blocks: Vec<Block>,
}

/// One version of a file.
struct Version<'a> {
    /// The lines, including their endings.
    lines: Vec<&'a str>,
    highlighter: Highlighter,
}

/// Computes the hunks. After `deadline`, they are coarser and have no colours.
pub(super) fn hunks(path: &str, before: &str, after: &str, deadline: Instant) -> Vec<Hunk> {
    let [mut before, mut after] = [before, after].map(|text| Version {
        lines: text.split_inclusive('\n').collect(),
        highlighter: Highlighter::new(path, deadline),
    });
    let diff_deadline = deadline.max(Instant::now() + std::time::Duration::from_millis(50));
    let steps = similar::capture_diff_slices_deadline(
        Algorithm::Patience,
        &before.lines,
        &after.lines,
        Some(diff_deadline),
    );
    let mut hunks = Vec::new();
    let mut shown = 0;
    for group in similar::group_diff_ops(steps, CONTEXT_LINES) {
        let skipped = group.first().map_or(0, |step| step.old_range().start.saturating_sub(shown));
        shown = group.last().map_or(shown, |step| step.old_range().end);
        let blocks = group.iter().map(|step| match step.as_tag_tuple() {
            (DiffTag::Equal, old, new) => Block::Same(
                old.zip(new).map(|(old, new)| (old + 1, after.line(new, None))).collect(),
            ),
            (_, old, new) => Block::Changed {
                before: before.changed(old.clone(), &after.lines[new.clone()]),
                after: after.changed(new, &before.lines[old]),
            },
        });
        hunks.push(Hunk { skipped, blocks: blocks.collect() });
    }
    hunks
}

impl Version<'_> {
    /// Renders the lines of `range`, whose counterparts in the other version are `others`.
    fn changed(&mut self, range: Range<usize>, others: &[&str]) -> Vec<Line> {
        let pairs = if range.len() == others.len() { others } else { &[] };
        range.enumerate().map(|(nth, index)| self.line(index, pairs.get(nth).copied())).collect()
    }

    fn line(&mut self, index: usize, other: Option<&str>) -> Line {
        let whole = self.lines[index];
        let text = without_ending(whole);
        let emphasis = other.map_or(0..0, |other| difference(text, without_ending(other)));
        let ending = match other {
            _ if !whole.ends_with('\n') => Some("no newline"),
            Some(other) if whole.ends_with("\r\n") && !other.ends_with("\r\n") => Some("CRLF"),
            _ => None,
        };
        let code = self.highlighter.line(&self.lines, index, text, emphasis);
        Line {
            number: index + 1,
            code: html! { (code) @if let Some(ending) = ending { span.ending { (ending) } } },
        }
    }
}

fn without_ending(line: &str) -> &str {
    line.strip_suffix("\r\n").or(line.strip_suffix('\n')).unwrap_or(line)
}

/// Returns the range of `text` that differs from `other`, or an empty one if most of it differs.
fn difference(text: &str, other: &str) -> Range<usize> {
    fn common(pairs: impl Iterator<Item = (char, char)>) -> usize {
        pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
    }
    let start = common(text.chars().zip(other.chars()));
    let end = text.len() - common(text[start..].chars().rev().zip(other[start..].chars().rev()));
    // Whole words are easier to read.
    let start = text[..start].trim_end_matches(char::is_alphanumeric).len();
    let end = text.len() - text[end..].trim_start_matches(char::is_alphanumeric).len();
    if (end - start) * 4 > text.trim_start().len() * 3 { 0..0 } else { start..end }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hunks_turn_one_text_into_the_other() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..200 {
            let mut text = || -> Vec<_> {
                (0..random.usize(..40))
                    .map(|_| ["a", "ä b", "ä ü", ""][random.usize(..4)])
                    .collect()
            };
            let (before, after) = (text(), text());
            let joined =
                |lines: &[&str]| lines.iter().map(|line| format!("{line}\n")).collect::<String>();
            let mut rebuilt = Vec::new();
            let mut used = 0;
            for hunk in hunks("a.txt", &joined(&before), &joined(&after), Instant::now()) {
                rebuilt.extend(before[used..][..hunk.skipped].iter().map(|line| line.to_string()));
                used += hunk.skipped;
                for block in hunk.blocks {
                    let (gone, lines) = match block {
                        Block::Same(lines) => {
                            (lines.len(), lines.into_iter().map(|(_, line)| line).collect())
                        }
                        Block::Changed { before, after } => (before.len(), after),
                    };
                    used += gone;
                    for line in lines {
                        rebuilt.push(line.code.0.replace("<mark>", "").replace("</mark>", ""));
                        assert_eq!(line.number, rebuilt.len());
                    }
                }
            }
            rebuilt.extend(before[used..].iter().map(|line| line.to_string()));
            assert_eq!(rebuilt, after);
        }
    }
}
