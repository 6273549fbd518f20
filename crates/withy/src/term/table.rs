//! Tables with aligned columns. Text is measured in terminal cells, not in characters.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::{DIM, Text, sanitize};

pub(crate) type Cell = (Style, String);

/// Adds `rows` below `headings`. A column whose cells are all empty is left out.
pub(crate) fn table(text: &mut Text, headings: &[&str], rows: Vec<Vec<Cell>>) {
    let one_line = |(style, cell): Cell| (style, sanitize(&cell).replace(['\n', '\t'], " "));
    let mut rows: Vec<Vec<_>> =
        rows.into_iter().map(|row| row.into_iter().map(one_line).collect()).collect();
    let used: Vec<_> = (0..headings.len())
        .filter(|&column| rows.iter().any(|row| !row[column].1.is_empty()))
        .collect();
    rows.insert(0, headings.iter().map(|&heading| (DIM, heading.into())).collect());
    let width =
        |column: usize| rows.iter().map(|row| row[column].1.width()).max().unwrap_or_default();
    let widths: Vec<_> = used.iter().map(|&column| width(column)).collect();
    for row in &rows {
        let last = used.iter().rposition(|&column| !row[column].1.is_empty()).unwrap_or_default();
        for (position, (&column, &width)) in used.iter().zip(&widths).enumerate().take(last + 1) {
            let (style, cell) = &row[column];
            if position == last {
                text.line(*style, cell);
            } else {
                text.put(*style, pad(cell, width + 2));
            }
        }
    }
}

/// Appends spaces to `text` until it is `width` cells wide.
pub(crate) fn pad(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

/// Returns the longest start of `text` that fits in `width` cells.
pub(crate) fn truncate(text: &str, width: usize) -> &str {
    // Each prefix is measured whole, since a character can change the width of the one before it.
    // The bound keeps that cheap on a long run of characters without width.
    let ends = text.char_indices().map(|(start, c)| start + c.len_utf8()).take(8 * width);
    &text[..ends.take_while(|&end| text[..end].width() <= width).last().unwrap_or(0)]
}

/// Like [`truncate`], and appends an ellipsis if anything was cut.
pub(crate) fn ellipsize(text: &str, width: usize) -> String {
    let start = truncate(text, width);
    if start.len() < text.len() { format!("{start}…") } else { text.into() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::term::PLAIN;

    #[test]
    fn columns_line_up_after_wide_and_combining_characters() {
        let row = |name: &str| vec![(PLAIN, name.into()), (PLAIN, "|".into())];
        let mut text = Text::default();
        table(
            &mut text,
            &["NAME", "END"],
            ["日本語", "e\u{301}te\u{301}", "👩‍🔬", "a"].map(row).into(),
        );
        assert_eq!(
            sanitize(&text.0),
            "NAME    END\n日本語  |\ne\u{301}te\u{301}     |\n👩‍🔬      |\na       |\n"
        );
    }

    #[test]
    fn text_is_cut_between_cells() {
        assert_eq!(ellipsize("日本語", 5), "日本…");
        assert_eq!(ellipsize("日本語", 6), "日本語");
        assert_eq!(ellipsize("e\u{301}te\u{301}", 1), "e\u{301}…");
    }
}
