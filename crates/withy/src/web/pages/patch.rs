//! Renders the change to one file, unified or side by side.

use std::collections::HashMap;
use std::time::Instant;

use maud::{Markup, Render, html};
use serde::{Deserialize, Serialize};
use withy_trees::{FileChange, Oid};

use crate::term::count;
use crate::web::diff::{Block, Line, hunks};

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum View {
    #[default]
    Unified,
    Split,
}

pub(super) struct Patch<'a> {
    pub(super) path: &'a str,
    pub(super) file: &'a FileChange,
    /// The blobs, except those that are too large to show.
    pub(super) contents: &'a HashMap<Oid, Vec<u8>>,
    pub(super) view: View,
    pub(super) can_comment: bool,
    pub(super) deadline: Instant,
}

impl Render for Patch<'_> {
    fn render(&self) -> Markup {
        let sides = [&self.file.change.before, &self.file.change.after].map(Option::as_ref);
        let texts = sides.map(|side| {
            side.map_or(Some(&[][..]), |side| self.contents.get(&side.oid).map(Vec::as_slice))
        });
        html! {
            @if let [Some(old), Some(new)] = sides {
                @if old.mode != new.mode { p.instead { "Mode " code { (format!("{:o} → {:o}", old.mode, new.mode)) } } }
            }
            @match (sides, texts) {
                ([Some(old), Some(new)], _) if old.oid == new.oid => p.instead { "The content is the same." },
                _ if sides.iter().flatten().any(|side| side.is_submodule()) => p.instead {
                    "Submodule " code { (sides.map(|side| side.map_or("none", |side| side.oid.short())).join(" → ")) }
                },
                _ if self.file.lines.is_none() => p.instead { "A binary file." },
                (_, [Some([]), Some([])]) => p.instead { "An empty file." },
                (_, [Some(old), Some(new)]) => (self.table(&String::from_utf8_lossy(old), &String::from_utf8_lossy(new))),
                _ => p.instead { "This is too large to show here; " code { "withy diff" } " has it." },
            }
        }
    }
}

impl Patch<'_> {
    fn table(&self, before: &str, after: &str) -> Markup {
        let is_split = self.view == View::Split && !before.is_empty() && !after.is_empty();
        html! {
            table.patch role="presentation" {
                colgroup { col.number; @if is_split { col; } col.number; col; }
                @for hunk in hunks(self.path, before, after, self.deadline) {
                    tbody {
                        @if hunk.skipped > 0 {
                            tr.skipped { td colspan=(if is_split { 4 } else { 3 }) { (count(hunk.skipped, "unchanged line")) } }
                        }
                        @for block in &hunk.blocks { @if is_split { (self.split(block)) } @else { (self.unified(block)) } }
                    }
                }
            }
        }
    }

    fn unified(&self, block: &Block) -> Markup {
        html! {
            @match block {
                Block::Same(lines) => @for (old, line) in lines {
                    tr { td.number { (old) } (self.number("after", line, "")) td.code { (line.code) } }
                },
                Block::Changed { before, after } => {
                    @for line in before { tr { (self.number("before", line, "del")) td.number.del {} td.code.del { (line.code) } } }
                    @for line in after { tr { td.number.ins {} (self.number("after", line, "ins")) td.code.ins { (line.code) } } }
                }
            }
        }
    }

    fn split(&self, block: &Block) -> Markup {
        let half = |side, line: Option<&Line>, class: &str| match line {
            Some(line) => {
                html! { (self.number(side, line, class)) td class={ "code " (class) } { (line.code) } }
            }
            None => html! { td.none colspan="2" {} },
        };
        html! {
            @match block {
                Block::Same(lines) => @for (old, line) in lines {
                    tr { td.number { (old) } td.code { (line.code) } (half("after", Some(line), "")) }
                },
                Block::Changed { before, after } => @for nth in 0..before.len().max(after.len()) {
                    tr { (half("before", before.get(nth), "del")) (half("after", after.get(nth), "ins")) }
                },
            }
        }
    }

    fn number(&self, side: &str, line: &Line, class: &str) -> Markup {
        html! {
            td class={ "number " (class) } {
                @if self.can_comment { button type="button" tabindex="-1" data-side=(side) { (line.number) } } @else { (line.number) }
            }
        }
    }
}
