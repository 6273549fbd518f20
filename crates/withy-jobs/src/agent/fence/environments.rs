//! Python and conda environments. An install into one of the user's would make it import the
//! tree's code, so they are closed, and the tools that keep theirs in one place get another.

use std::env::split_paths;
use std::path::{Path, PathBuf};

use withy_os::Environment;
use withy_store::TreeRecord;

use super::Places;

/// Each such tool, with the variable that says where it keeps its environments.
const TOOLS: [(&str, &str); 4] = [
    ("poetry", "POETRY_VIRTUALENVS_PATH"),
    ("pipenv", "WORKON_HOME"),
    ("hatch", "HATCH_DATA_DIR"),
    ("pdm", "PDM_VENV_LOCATION"),
];

/// Makes those tools create their environments in `own`, the tree's directory for tools.
pub(super) fn separate(own: &Path, environment: &mut Environment) {
    for (tool, variable) in TOOLS {
        if Places::of(environment).has(tool) {
            environment.set(variable, own.join(tool));
        }
    }
}

/// The user's environments that may lie in a cache or a temporary directory.
pub(super) fn of_user(places: &Places<'_>, tree: &TreeRecord) -> Vec<PathBuf> {
    let named = ["VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT"].into_iter();
    let named = named.chain(TOOLS.map(|(_, name)| name)).filter_map(|name| places.variable(name));
    let caches = [places.cache(), places.in_home(".cache"), places.in_home("Library/Caches")];
    let mut caches: Vec<_> = caches.into_iter().flatten().collect();
    caches.dedup();
    let poetry = caches.iter().map(|cache| cache.join("pypoetry"));
    let poetry = poetry.chain(places.variable("POETRY_CACHE_DIR"));

    let on_path = places.text("PATH").into_iter().flat_map(split_paths);
    let on_path = on_path.filter(|dir| dir.is_absolute()).filter_map(|it| Some(it.parent()?.into()));
    // These may be links to elsewhere.
    let of_source = [".venv", "venv"].map(|name| tree.source.join(name));
    let cached = caches.iter().flat_map(|cache| entries(cache)).flat_map(|dir| {
        let inner = ["virtualenvs", "venvs", "envs"].into_iter().flat_map(|name| {
            entries(&if dir.ends_with(name) { dir.clone() } else { dir.join(name) })
        });
        inner.chain([dir.clone()]).collect::<Vec<_>>()
    });
    let found = on_path.chain(of_source).chain(cached).filter(|dir| is_environment(dir));
    named.chain(poetry.map(|dir| dir.join("virtualenvs"))).chain(found).collect()
}

fn entries(dir: &Path) -> Vec<PathBuf> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn is_environment(dir: &Path) -> bool {
    dir.join("pyvenv.cfg").exists() || dir.join("conda-meta").exists()
}
