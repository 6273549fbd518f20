//! Shows an agent's question in a terminal, and interprets the typed answer.

use withy_store::Question;

use crate::term::escape_controls;

/// Formats a question with one line per option.
pub(super) fn describe(question: &Question) -> String {
    let remark = if question.multiple { " (one or several)" } else { "" };
    let mut lines = vec![format!("{}{remark}", question.text)];
    for (option, number) in question.options.iter().zip(1..) {
        let mark = if is_numbered(question) { format!("{number}.") } else { "-".into() };
        let description = option.description.as_ref().filter(|text| !text.is_empty());
        let description = description.map(|text| format!(": {text}")).unwrap_or_default();
        lines.push(format!("  {mark} {}{description}", option.label));
    }
    escape_controls(&lines.join("\n"))
}

/// Returns the labels of the options whose numbers were typed, or else `typed` itself.
pub(super) fn resolve(question: &Question, typed: &str) -> String {
    let label = |word: &str| {
        let index = word.parse::<usize>().ok()?.checked_sub(1)?;
        Some(question.options.get(index)?.label.as_str())
    };
    let words = typed.split([',', ' ']).filter(|word| !word.is_empty());
    match words.map(label).collect::<Option<Vec<_>>>() {
        Some(labels) if is_numbered(question) && (question.multiple || labels.len() == 1) => {
            labels.join(", ")
        }
        _ => typed.trim().to_owned(),
    }
}

/// Whether the options get numbers. Next to an option such as "4 workers", a number is ambiguous.
pub(super) fn is_numbered(question: &Question) -> bool {
    let options = &question.options;
    !options.is_empty() && !options.iter().any(|it| it.label.starts_with(char::is_numeric))
}
