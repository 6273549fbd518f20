//! Parsing the agents' config files. One that is missing or broken is `None`.

use std::io;
use std::path::Path;

use serde_json::Value;
use withy_os::{LogFailure, file};

pub(crate) fn read_toml(path: &Path) -> Option<Value> {
    let parsed = toml::from_str(&read_file(path)?).ok();
    warn_if_broken(path, parsed)
}

pub(crate) fn read_jsonc(path: &Path) -> Option<Value> {
    warn_if_broken(path, parse_jsonc(&read_file(path)?))
}

fn read_file(path: &Path) -> Option<String> {
    match file::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        text => text.or_warn(format_args!("cannot read {}", path.display())),
    }
}

/// The parser's own message is left out, because it quotes the file, which may hold keys.
fn warn_if_broken(path: &Path, parsed: Option<Value>) -> Option<Value> {
    if parsed.is_none() {
        tracing::warn!("cannot parse {}", path.display());
    }
    parsed
}

/// Parses JSON that may have comments and trailing commas.
pub(super) fn parse_jsonc(text: &str) -> Option<Value> {
    let mut rest = text.trim_start_matches('\u{feff}');
    let mut plain = String::with_capacity(rest.len());
    let mut is_in_string = false;
    while let Some(next) = rest.chars().next() {
        let mut length = next.len_utf8();
        match next {
            '"' => is_in_string = !is_in_string,
            '\\' => length = rest.ceil_char_boundary(2),
            _ if is_in_string => {}
            '/' => {
                rest = match rest.strip_prefix("/*") {
                    Some(comment) => comment.split_once("*/")?.1,
                    None => rest.strip_prefix("//")?.split_once('\n').unwrap_or_default().1,
                };
                continue;
            }
            '}' | ']' => {
                let before = plain.trim_end();
                plain.truncate(before.strip_suffix(',').unwrap_or(before).len());
            }
            _ => {}
        }
        plain.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    serde_json::from_str(&plain).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn comments_and_trailing_commas_count_only_outside_strings() {
        let text = "{ /* \" */ \"a\": [\"é // \\\",]\", 1, ], // b\n } // end";
        assert_eq!(parse_jsonc(text), Some(json!({ "a": ["é // \",]", 1] })));
        for broken in ["{ /* ", "{} /", "\"\\", "\"\\é\""] {
            assert_eq!(parse_jsonc(broken), None, "{broken}");
        }
    }
}
