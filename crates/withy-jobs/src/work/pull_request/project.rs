//! Finding the forge and project in a remote's URL.

use withy_os::raw::Bytes;
use withy_trees::{Code, Error, Flag, Result, hint};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Project {
    /// `None` for an alias in the user's ssh config; the program's default host is used then.
    pub(super) host: Option<String>,
    /// The project's path, as in `owner/name`.
    pub(super) path: String,
}

impl Project {
    /// Returns the project in the first of the `urls` of `remote` that names one. No error quotes a
    /// URL, which may hold a password.
    pub(super) fn of(remote: &str, urls: &[Bytes]) -> Result<Self> {
        let found = urls.iter().find_map(|url| Self::parse(str::from_utf8(url).ok()?));
        found.ok_or_else(|| {
            Error::refused(
                Code::NoForge,
                format!("the remote `{remote}` is not a project on GitHub or GitLab"),
            )
            .hint(hint!["name another with ", Flag::Remote])
        })
    }

    /// See "Git URLs" in git-push(1).
    fn parse(url: &str) -> Option<Self> {
        let (authority, path) = match url.split_once("://") {
            Some((_, rest)) => rest.split_once('/')?,
            None => url.split_once(':').filter(|(authority, _)| !authority.contains('/'))?,
        };
        let host = authority.rsplit('@').next()?.split(':').next()?;
        let path = path.trim_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path);
        let is_plain = |name: &str| {
            !matches!(name, "" | "." | "..")
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        };
        // Both forges have a second name for ssh through port 443.
        let host = match host {
            "ssh.github.com" => "github.com",
            "altssh.gitlab.com" => "gitlab.com",
            host => host,
        };
        (is_plain(host) && path.contains('/') && path.split('/').all(is_plain))
            .then(|| Self { host: host.contains('.').then(|| host.into()), path: path.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::Project;

    #[test]
    fn each_form_of_address_is_read() {
        for (url, expected) in [
            ("https://me:secret@github.com/acme/app.git/", Some("github.com acme/app")),
            ("git@gitlab.example:group/sub/app.git", Some("gitlab.example group/sub/app")),
            ("ssh://git@ssh.github.com:443/acme/app", Some("github.com acme/app")),
            ("work:acme/app", Some(" acme/app")),
            ("/srv/git:x/acme/app.git", None),
            ("file:///srv/acme/app.git", None),
            ("https://github.com/acme/../user?x", None),
        ] {
            let found = Project::parse(url)
                .map(|project| format!("{} {}", project.host.unwrap_or_default(), project.path));
            assert_eq!(found.as_deref(), expected, "{url}");
        }
    }
}
