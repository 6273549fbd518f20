//! The message of work for which no agent has written one.

use withy_git::TreeChange;

const MAX_SUBJECT_CHARS: usize = 72;
const MAX_LISTED: usize = 20;

/// The types of conventional commits.
const TYPES: [&str; 11] =
    ["build", "chore", "ci", "docs", "feat", "fix", "perf", "refactor", "revert", "style", "test"];

/// Joins the messages of several commits. The first one leads, as later ones tend to amend it.
pub(super) fn combine(messages: &[String]) -> String {
    let Some((first, later)) = messages.split_first() else { return String::new() };
    later.iter().fold(first.clone(), |all, message| format!("{all}\n\n* {message}"))
}

/// Says which files change, in the evident style of `subjects`.
pub(super) fn describe(changes: &[TreeChange], subjects: &[String]) -> String {
    let mut changes: Vec<_> = changes.iter().map(|change| (verb(change), path(change))).collect();
    changes.sort();
    let most = |test: &dyn Fn(&str) -> bool| {
        2 * subjects.iter().filter(|subject| test(subject)).count() > subjects.len()
    };
    let prefix = if most(&|it| without_type(it).is_some()) { type_of(&changes) } else { "" };
    let is_lower = most(&|it| without_type(it).unwrap_or(it).starts_with(char::is_lowercase));
    let subject = summary(&changes, MAX_SUBJECT_CHARS - prefix.len());
    let mut message = prefix.to_owned() + &if is_lower { subject } else { capitalized(&subject) };
    if changes.iter().any(|(_, path)| !message.contains(path)) {
        message += "\n";
        for (verb, path) in changes.iter().take(MAX_LISTED) {
            message += &format!("\n- {} {path}", capitalized(verb));
        }
        if changes.len() > MAX_LISTED {
            message += &format!("\n- And {}", files(changes.len() - MAX_LISTED, "more "));
        }
    }
    message
}

/// Returns the most exact summary that has at most `width` characters.
fn summary(changes: &[(&str, String)], width: usize) -> String {
    let Some(((verb, path), rest)) = changes.split_first() else { return "update nothing".into() };
    let common_verb = |changes: &[(&str, String)]| match changes {
        [(verb, _), rest @ ..] if rest.iter().all(|(other, _)| other == verb) => (*verb).to_owned(),
        _ => "update".to_owned(),
    };
    let next_verb = common_verb(rest);
    let and = if next_verb == *verb { " and".into() } else { format!(" and {next_verb}") };
    let counted = format!("{and} {}", files(rest.len(), "more "));
    let endings = match rest {
        [] => vec![String::new()],
        [(_, other)] => vec![format!("{and} {other}"), counted],
        _ => vec![counted],
    };
    let names = [path.as_str(), path.rsplit('/').next().unwrap_or(path)];
    names
        .iter()
        .flat_map(|name| endings.iter().map(move |ending| format!("{verb} {name}{ending}")))
        .find(|summary| summary.chars().count() <= width)
        .unwrap_or_else(|| format!("{} {}", common_verb(changes), files(changes.len(), "")))
}

fn verb(change: &TreeChange) -> &'static str {
    match (&change.before, &change.after) {
        (None, _) => "add",
        (_, None) => "remove",
        _ => "update",
    }
}

fn path(change: &TreeChange) -> String {
    change.path.to_string().replace(char::is_control, "?")
}

fn files(count: usize, more: &str) -> String {
    format!("{count} {more}file{}", if count == 1 { "" } else { "s" })
}

fn capitalized(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

/// Returns what follows a conventional prefix such as `fix(api)!: `.
fn without_type(subject: &str) -> Option<&str> {
    let (prefix, rest) = subject.split_once(": ")?;
    TYPES.contains(&prefix.split(['(', '!']).next()?).then_some(rest)
}

/// Returns a conventional prefix. Paths do not tell a feature from a fix, so it claims neither.
fn type_of(changes: &[(&str, String)]) -> &'static str {
    let all_in = |dirs: [&str; 2], ending: &str| {
        let matches =
            |path: &str| path.ends_with(ending) || path.split('/').any(|it| dirs.contains(&it));
        changes.iter().all(|(_, path)| matches(path))
    };
    if all_in(["doc", "docs"], ".md") {
        "docs: "
    } else if all_in(["test", "tests"], "_test.go") {
        "test: "
    } else {
        "chore: "
    }
}
