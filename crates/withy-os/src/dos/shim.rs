//! Finding the real program behind the `.cmd` launchers that npm installs.
//!
//! `cmd.exe` takes no line break in an argument, and no more than 8191 characters in all.

/// The program that a launcher runs, relative to the launcher's directory.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Target<'a> {
    Program(&'a str),
    NodeScript(&'a str),
}

/// Parses a launcher. Returns `None` unless `text` is as npm writes it, with no extra arguments or
/// variables.
pub(crate) fn target(text: &str) -> Option<Target<'_>> {
    if !text.contains("CALL :find_dp0") || text.contains("@SET ") {
        return None;
    }
    let last = text.trim_end().lines().last()?;
    let (before, rest) = last.strip_suffix("%*")?.rsplit_once(r#""%dp0%\"#)?;
    let path = rest.trim_end().strip_suffix('"').filter(|path| !path.contains(['"', '%']))?;
    match before.trim_end() {
        "" => path.ends_with(".exe").then_some(Target::Program(path)),
        before => (before.ends_with(r#"& "%_prog%""#) && text.contains(r#"SET "_prog=node""#))
            .then_some(Target::NodeScript(path)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn launcher(interpreter: &str, last: &str) -> String {
        format!("SETLOCAL\r\nCALL :find_dp0\r\n  SET \"_prog={interpreter}\"\r\n{last} %*\r\n")
    }

    #[test]
    fn only_a_plain_launcher_is_seen_through() {
        let script = r#"endLocal & title %COMSPEC% & "%_prog%"  "%dp0%\node_modules\a b\cli.js""#;
        let expected = Target::NodeScript(r"node_modules\a b\cli.js");
        assert_eq!(target(&launcher("node", script)), Some(expected));
        assert_eq!(
            target(&launcher("", r#""%dp0%\x\a.exe"  "#)),
            Some(Target::Program(r"x\a.exe"))
        );

        for other in [
            launcher("python", script),
            launcher("node", &script.replace("\"  \"", "\" --flag \"")),
            launcher("node", &format!("@SET MODE=x\r\n{script}")),
            launcher("node", &format!("{script} --flag")),
            "@node cli.js %*".into(),
        ] {
            assert_eq!(target(&other), None, "{other}");
        }
    }
}
