//! Paths in the user's config files of tools.
//!
//! A project's own files are not read: a job could open any directory by editing them.

use std::path::PathBuf;

use super::Places;

/// The absolute path that `file` gives for `key`, on a line of the form `key = value` or
/// `key: value`. That is how INI, TOML, YAML and Go's `env` file usually have it.
pub(super) fn setting(places: &Places<'_>, file: Option<PathBuf>, key: &str) -> Option<PathBuf> {
    let text = withy_os::file::read_to_string(file?).ok()?;
    expand(places, text.lines().rev().find_map(|line| value_on(line, key))?)
}

fn value_on<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let value = line.trim().strip_prefix(key)?.trim_start().strip_prefix(['=', ':'])?.trim();
    match value.chars().next()? {
        quote @ ('"' | '\'') => value.split(quote).nth(1),
        _ => value.split(" #").next().map(str::trim_end),
    }
}

/// Resolves a leading `~`, `${NAME}` or Maven's `${env.NAME}` and `${user.home}`.
pub(super) fn expand(places: &Places<'_>, value: &str) -> Option<PathBuf> {
    let Some((name, rest)) = value.strip_prefix("${").and_then(|it| it.split_once('}')) else {
        return places.resolve(value);
    };
    let start = match name {
        "user.home" => super::java::home(places),
        _ => places.variable(name.strip_prefix("env.").unwrap_or(name)),
    };
    Some(start?.join(rest.trim_start_matches('/')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_in_each_format() {
        for line in ["dir=/a b", " dir = \"/a b\" # why", "dir: '/a b'", "dir = /a b  # why"] {
            assert_eq!(value_on(line, "dir"), Some("/a b"), "{line}");
        }
        for line in ["dir-max=/a", "# dir=/a", "; dir=/a", "dir =", "dir"] {
            assert_eq!(value_on(line, "dir"), None, "{line}");
        }
    }
}
