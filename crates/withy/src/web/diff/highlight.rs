//! Syntax highlighting, as a few CSS classes that both themes style.

use std::ops::Range;
use std::sync::LazyLock;
use std::time::Instant;

use maud::{Markup, html};
use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet};

use crate::term::escape_controls;

/// Across a longer gap between hunks, the parser starts again.
const MAX_PARSED_GAP_LINES: usize = 300;
const MAX_COLOURED_BYTES: usize = 1_000;
const MAX_SHOWN_BYTES: usize = 4_000;

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_newlines);
/// The first entry that matches the innermost scope wins.
static CLASSES: LazyLock<Vec<(Scope, &str)>> = LazyLock::new(|| {
    let classes = [
        ("comment", "c"),
        ("string", "s"),
        ("markup.raw", "s"),
        ("constant", "n"),
        ("keyword.operator", ""),
        ("keyword", "k"),
        ("storage", "k"),
        ("markup.heading", "k"),
        ("entity.name.function", "f"),
        ("support.function", "f"),
        ("variable.function", "f"),
        ("entity", "t"),
        ("support", "t"),
    ];
    classes
        .into_iter()
        .filter_map(|(scope, class)| Some((Scope::new(scope).ok()?, class)))
        .collect()
});

/// Highlights the lines of one text, which must be requested in order.
pub(super) struct Highlighter {
    syntax: Option<&'static SyntaxReference>,
    /// The parser's state, and the index of the line that it parses next.
    parser: Option<(ParseState, ScopeStack, usize)>,
    deadline: Instant,
}

impl Highlighter {
    pub(super) fn new(path: &str, deadline: Instant) -> Self {
        let names = [path.rsplit('/').next(), path.rsplit('.').next()].into_iter().flatten();
        let syntax = names.filter_map(|name| SYNTAXES.find_syntax_by_extension(name)).next();
        Self { syntax, parser: None, deadline }
    }

    /// Renders `text`, which is line `index` of `lines` without its line ending.
    pub(super) fn line(
        &mut self,
        lines: &[&str],
        index: usize,
        text: &str,
        emphasis: Range<usize>,
    ) -> Markup {
        let shown = text.floor_char_boundary(MAX_SHOWN_BYTES);
        let spans = self.spans(lines, index).unwrap_or_else(|| vec![(0..shown, "")]);
        let part = |within: Range<usize>| {
            html! {
                @for (span, class) in &spans {
                    @let piece = text.get(span.start.max(within.start)..span.end.min(within.end).min(shown));
                    @if let Some(piece) = piece.filter(|piece| !piece.is_empty()).map(escape_controls) {
                        @if class.is_empty() { (piece) } @else { span class=(class) { (piece) } }
                    }
                }
            }
        };
        html! {
            (part(0..emphasis.start))
            @if !emphasis.is_empty() { mark { (part(emphasis.clone())) } }
            (part(emphasis.end..shown))
            @if shown < text.len() { span.ending { (text.len() - shown) " more bytes" } }
        }
    }

    fn spans(&mut self, lines: &[&str], index: usize) -> Option<Vec<(Range<usize>, &'static str)>> {
        if Instant::now() >= self.deadline {
            return None;
        }
        let syntax = self.syntax?;
        let near = self.parser.take().filter(|(.., next)| index <= next + MAX_PARSED_GAP_LINES);
        let first_line = if index <= MAX_PARSED_GAP_LINES { 0 } else { index };
        let (mut state, mut scopes, next) =
            near.unwrap_or_else(|| (ParseState::new(syntax), ScopeStack::new(), first_line));
        let mut spans: Vec<(Range<usize>, _)> = Vec::new();
        for line in lines.get(next..=index)? {
            spans.clear();
            if line.len() > MAX_COLOURED_BYTES {
                spans.push((0..line.len(), ""));
                continue;
            }
            for (span, step) in
                ScopeRangeIterator::new(&state.parse_line(line, &SYNTAXES).ok()?, line)
            {
                scopes.apply(step).ok()?;
                match (spans.last_mut(), class_of(&scopes)) {
                    (Some((last, same)), class) if *same == class => last.end = span.end,
                    (_, class) => spans.push((span, class)),
                }
            }
        }
        self.parser = Some((state, scopes, index + 1));
        Some(spans)
    }
}

fn class_of(scopes: &ScopeStack) -> &'static str {
    let class = |&scope| CLASSES.iter().find(|(prefix, _)| prefix.is_prefix_of(scope));
    scopes.as_slice().iter().rev().find_map(class).map_or("", |(_, class)| class)
}
