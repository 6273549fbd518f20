//! Tables with aligned columns.

use anstyle::Style;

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
    let width = |column: usize| {
        rows.iter().map(|row| row[column].1.chars().count()).max().unwrap_or_default()
    };
    let widths: Vec<_> = used.iter().map(|&column| width(column)).collect();
    for row in &rows {
        let last = used.iter().rposition(|&column| !row[column].1.is_empty()).unwrap_or_default();
        for (position, (&column, width)) in used.iter().zip(&widths).enumerate().take(last + 1) {
            let (style, cell) = &row[column];
            if position == last {
                text.line(*style, cell)
            } else {
                text.put(*style, format_args!("{cell:width$}  "))
            };
        }
    }
}
