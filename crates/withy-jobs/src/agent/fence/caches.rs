//! Tools' download caches outside `~/.cache`.

use super::{Opening, Places};

/// A cache is created only for a tool that the user has.
pub(super) fn openings(places: &Places<'_>) -> Vec<Opening> {
    let cargo = places.variable_or("CARGO_HOME", ".cargo");
    let go = places.variable_or("GOPATH", "go");
    let caches = [
        ("npm", places.variable_or("npm_config_cache", ".npm")),
        ("pnpm", places.data().map(|data| data.join("pnpm/store"))),
        ("cargo", cargo.as_ref().map(|cargo| cargo.join("registry"))),
        ("cargo", cargo.as_ref().map(|cargo| cargo.join("git"))),
        ("go", go.map(|go| go.join("pkg"))),
        ("mvn", places.in_home(".m2/repository")),
        ("gradle", places.variable_or("GRADLE_USER_HOME", ".gradle")),
    ];
    let open = |(tool, path): (&str, Option<_>)| {
        path.map(if places.has(tool) { Opening::dir } else { Opening::existing })
    };
    caches.into_iter().filter_map(open).collect()
}
