//! Detects versions of Claude Code that are too old.

use crate::Failure;

/// Before this, `blockWritesOutsideWorkingDirectories` is accepted and has no effect.
const CONFINES_EDITS: [u64; 3] = [2, 1, 314];

/// Returns the problem with `version`, such as `2.1.293 (Claude Code)`, if there is one.
pub(crate) fn problem(version: &str) -> Option<Failure> {
    let number = version.split_whitespace().next().unwrap_or("of an unknown version");
    let parts = number.split(['.', '-', '+']).map_while(|part| part.parse::<u64>().ok());
    let [major, minor, patch] = CONFINES_EDITS;
    parts.lt(CONFINES_EDITS).then(|| Failure {
        message: format!(
            "claude {number} is too old: before {major}.{minor}.{patch}, an allow rule for edits in \
             its settings lets a job edit files outside its tree"
        ),
        hint: Some("run `claude update`".to_owned()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_by_number_and_an_unknown_one_is_too_old() {
        for version in ["2.1.314", "2.1.1000 (Claude Code)", "2.2.0-beta", "10.0.0"] {
            assert_eq!(problem(version), None, "{version}");
        }
        for version in ["2.1.312", "2.1.99 (Claude Code)", "1.9.999", "", "latest"] {
            assert!(problem(version).is_some(), "{version}");
        }
    }
}
