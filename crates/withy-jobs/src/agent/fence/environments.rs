//! Python and conda environments. An install into one of the user's would make it import the
//! tree's code, so they are closed, and the tools that keep theirs in one place get another.

use std::env::split_paths;
use std::path::{Path, PathBuf};

use withy_os::Environment;
use withy_store::TreeRecord;

use super::Places;
use crate::context::Context;

/// Each such tool, with the variable that says where it keeps its environments.
const TOOLS: [(&str, &str); 4] = [
    ("poetry", "POETRY_VIRTUALENVS_PATH"),
    ("pipenv", "WORKON_HOME"),
    ("hatch", "HATCH_DATA_DIR"),
    ("pdm", "PDM_VENV_LOCATION"),
];

/// Makes those tools create their environments where the fence lets them: in the directory for the
/// tools of a job's tree. In a manual tree it is `.venv`, which the user's own shell finds too.
pub(crate) fn separate(cx: &Context, tree: &TreeRecord, environment: &mut Environment) {
    // The user's environments are for this very checkout.
    if tree.is_direct() {
        return;
    }
    let places = Places::of(&cx.caller.environment);
    for (tool, variable) in TOOLS.into_iter().filter(|(tool, _)| places.has(tool)) {
        match (tool, tree.for_job) {
            // Poetry still prefers an environment that the user has made for the tree.
            ("poetry", false) => environment.set("POETRY_VIRTUALENVS_IN_PROJECT", "true"),
            ("pipenv", false) if has_pipenv(&places, tree) => {}
            ("pipenv", false) => environment.set("PIPENV_VENV_IN_PROJECT", "1"),
            _ => environment.set(variable, cx.home().tools(&tree.id).join(tool)),
        }
    }
}

/// Whether Pipenv has an environment for `tree` among the user's.
fn has_pipenv(places: &Places<'_>, tree: &TreeRecord) -> bool {
    let dir = places.variable("WORKON_HOME").or_else(|| Some(places.data()?.join("virtualenvs")));
    dir.iter().flat_map(|dir| entries(dir)).any(|environment| {
        let project = withy_os::file::read_to_string(environment.join(".project"));
        project.is_ok_and(|project| Path::new(project.trim_end()).starts_with(&tree.path))
    })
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
    let on_path =
        on_path.filter(|dir| dir.is_absolute()).filter_map(|it| Some(it.parent()?.into()));
    // These may be links to elsewhere.
    let of_source = [".venv", "venv"].map(|name| tree.source.join(name));
    let cached = caches.iter().flat_map(|cache| entries(cache)).flat_map(|dir| {
        let inner = ["virtualenvs", "venvs", "envs"].into_iter().flat_map(|name| {
            entries(&if dir.ends_with(name) { dir.clone() } else { dir.join(name) })
        });
        inner.chain([dir.join(".venv"), dir.join("venv"), dir.clone()]).collect::<Vec<_>>()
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
