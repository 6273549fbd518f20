//! What tools on the JVM are told by `-Dname=value` in variables, and by Maven's settings.

use std::ffi::OsStr;
use std::path::PathBuf;

use withy_os::Environment;

use super::Places;
use super::settings::expand;

/// The variables that hold options, with the one that wins first.
const OPTIONS: &[&str] =
    &["_JAVA_OPTIONS", "MAVEN_OPTS", "GRADLE_OPTS", "JAVA_OPTS", "JAVA_TOOL_OPTIONS"];

/// The values of the property `name` in `options`, in order.
pub(super) fn values(options: Option<&OsStr>, name: &str) -> Vec<String> {
    let words = options.and_then(OsStr::to_str).and_then(shlex::split).unwrap_or_default();
    let prefix = format!("-D{name}=");
    words.iter().filter_map(|word| word.strip_prefix(&prefix)).map(Into::into).collect()
}

/// The path in the property `name`.
pub(super) fn property(places: &Places<'_>, name: &str) -> Option<PathBuf> {
    let value = OPTIONS.iter().find_map(|options| values(places.text(options), name).pop());
    value.map(PathBuf::from).filter(|path| path.is_absolute())
}

/// The JVM's `user.home`, which does not follow `HOME`.
pub(super) fn home(places: &Places<'_>) -> Option<PathBuf> {
    property(places, "user.home").or_else(Environment::account_home).or_else(|| places.home.clone())
}

/// The user's local repository.
pub(super) fn maven_repository(places: &Places<'_>) -> Option<PathBuf> {
    let arguments = places.text("MAVEN_ARGS").and_then(OsStr::to_str).unwrap_or_default();
    let argument = values(Some(users_arguments(arguments).as_ref()), "maven.repo.local").pop();
    let m2 = home(places)?.join(".m2");
    let configured = || {
        let text = withy_os::file::read_to_string(m2.join("settings.xml")).ok()?;
        expand(places, &element(&text, "localRepository")?)
    };
    let named = argument.map(PathBuf::from).filter(|path| path.is_absolute());
    named
        .or_else(|| property(places, "maven.repo.local"))
        .or_else(configured)
        .or_else(|| Some(m2.join("repository")))
}

/// Begins the part of `MAVEN_ARGS` that Withy adds.
pub(super) const MARK: &str = "-Dwithy.job";

/// `MAVEN_ARGS` without what was added for a parent job.
pub(super) fn users_arguments(arguments: &str) -> &str {
    arguments.split(MARK).next().unwrap_or_default().trim_end()
}

/// The text of the first element called `name` that is not commented out.
fn element(xml: &str, name: &str) -> Option<String> {
    let mut pieces = xml.split("<!--");
    let first = pieces.next();
    let rest = pieces.filter_map(|piece| Some(piece.split_once("-->")?.1));
    let text: String = first.into_iter().chain(rest).collect();
    let (inner, _) = text.split_once(&format!("<{name}>"))?.1.split_once('<')?;
    Some(inner.trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_in_a_comment_is_no_setting() {
        let example = "<settings><!-- <a>/path/to/repo</a> -->";
        assert_eq!(element(example, "a"), None);
        assert_eq!(element(&format!("{example}<a>\n /real </a>"), "a").unwrap(), "/real");
    }
}
