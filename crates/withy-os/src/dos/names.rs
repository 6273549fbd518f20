//! How Windows spells and matches names.

use std::ffi::OsStr;

/// The extensions of executable files, in their usual order.
const RUNNABLE: &str = ".com;.exe;.bat;.cmd";

/// Whether two variable names differ at most in case. Windows maps one letter to one letter.
pub(crate) fn is_same(one: &OsStr, other: &OsStr) -> bool {
    let upper = |c: char| match c.to_uppercase() {
        mut upper if upper.len() == 1 => upper.next().unwrap_or(c),
        _ => c,
    };
    match one.to_str().zip(other.to_str()) {
        Some((one, other)) => one.chars().map(upper).eq(other.chars().map(upper)),
        None => one.eq_ignore_ascii_case(other),
    }
}

/// Whether `name` would lead to another directory, to a drive, or to a stream of a file.
pub(crate) fn is_path(name: &[u8]) -> bool {
    name.iter().any(|byte| b"/\\:".contains(byte))
}

/// The usual form of a path that starts with `\\?\` or `\??\`, if it has one.
pub(crate) fn plain(path: &str) -> Option<String> {
    let rest = path.strip_prefix(r"\\?\").or(path.strip_prefix(r"\??\"))?;
    // Without the prefix, these endings are dropped.
    if rest.split('\\').any(|name| name.ends_with(['.', ' '])) {
        return None;
    }
    match (rest.strip_prefix(r"UNC\"), rest.as_bytes()) {
        (Some(share), _) => Some(format!(r"\\{share}")),
        (None, [letter, b':', ..]) if letter.is_ascii_alphabetic() => Some(rest.into()),
        _ => None,
    }
}

/// The files that `program` may mean, best first, given the value of `PATHEXT`. A file without an
/// extension is not among them: npm puts a script for `sh` there.
pub(crate) fn program_names(program: &str, extensions: Option<&str>) -> Vec<String> {
    if RUNNABLE.split(';').any(|known| program.to_ascii_lowercase().ends_with(known)) {
        return vec![program.into()];
    }
    let extensions = extensions.unwrap_or(RUNNABLE).to_ascii_lowercase();
    let runnable = extensions.split(';').filter(|it| RUNNABLE.split(';').any(|known| known == *it));
    runnable.map(|extension| format!("{program}{extension}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_match_without_case() {
        let same = |one: &str, other: &str| is_same(one.as_ref(), other.as_ref());
        assert!(same("Path", "PATH") && same("größe", "GRÖßE"));
        assert!(!same("größe", "GRÖSSE") && !same("PATH", "PATHEXT"));
    }

    #[test]
    fn a_name_leads_nowhere_else() {
        assert!([&br"..\x"[..], b"C:x", b"file:stream"].into_iter().all(is_path));
        assert!(!is_path("naïve name.txt".as_bytes()));
    }

    #[test]
    fn a_prefix_goes_only_where_that_keeps_the_meaning() {
        assert_eq!(plain(r"\\?\C:\a b\c").unwrap(), r"C:\a b\c");
        assert_eq!(plain(r"\??\UNC\host\share").unwrap(), r"\\host\share");
        for kept in [r"\\?\C:\dot.\a", r"\\?\Volume{1}\a", r"\Device\HarddiskVolume3", r"C:\a"] {
            assert_eq!(plain(kept), None, "{kept}");
        }
    }

    #[test]
    fn a_program_is_a_file_that_can_be_started() {
        assert_eq!(program_names("codex", Some(".CMD;.JS;;.EXE")), ["codex.cmd", "codex.exe"]);
        assert_eq!(program_names("Git.EXE", None), ["Git.EXE"]);
        assert_eq!(program_names("python3.12", None)[1], "python3.12.exe");
    }
}
