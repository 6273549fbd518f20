//! pip and uv.

use super::registry::serve;
use super::{assert_closed, commit, setup_script, world_with};
use crate::world::World;

const WHEEL: &str = "greeting-1.0-py3-none-any.whl";
const TEST: &str = "\
import unittest, greeting
class Test(unittest.TestCase):
    def test(self): self.assertEqual(greeting.TEXT, 'hello')
";
const MODULE: &str = "TEXT = 'hello'\ndef main(): print(TEXT)\n";

/// Publishes `greeting`, gives the project a test of it, and returns the index's URL.
fn project(world: &World) -> String {
    world.write("wheel/greeting.py", MODULE);
    for (name, text) in [
        ("METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n"),
        ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
        ("entry_points.txt", "[console_scripts]\ngreeting = greeting:main\n"),
        ("RECORD", "greeting.py,,\n"),
    ] {
        world.write(format!("wheel/greeting-1.0.dist-info/{name}"), text);
    }
    world.write("registry/greeting/index.html", format!("<a href=\"{WHEEL}\">{WHEEL}</a>"));
    world.sh_in("wheel", &format!("python3 -m zipfile -c ../registry/greeting/{WHEEL} *"));
    world.write("app/test_app.py", TEST);
    serve(world.path("registry"))
}

#[test]
fn slow_pip_installs_into_the_tree_and_not_for_the_user() {
    let world = World::new();
    let url = project(&world);
    let config = "trusted-host = 127.0.0.1\ndisable-pip-version-check = true\ncache-dir = ~/moved";
    world.write("user/.config/pip/pip.conf", format!("[global]\nindex-url = {url}\n{config}\n"));
    commit(&world, ".venv __pycache__");
    let script = "python3 -m venv --system-site-packages .venv
        if .venv/bin/pip install --user greeting; then exit 9; fi
        .venv/bin/pip install greeting; .venv/bin/python -m unittest";
    world.job("job", "", script).ok().says("Ran 1 test").says("Read-only file system");
    assert_ne!(world.sh("find ~/moved -type f"), "");
    assert_closed(&world, ".config/pip/pip.conf .local/bin/new");
}

#[test]
#[ignore = "needs uv"]
fn slow_uv_shares_its_cache_but_not_its_files() {
    let world = world_with(&["uv"]);
    let url = project(&world);
    let manifest = format!(
        "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.8'\n\
         dependencies = ['greeting']\n\
         [build-system]\nrequires = ['uv_build']\nbuild-backend = 'uv_build'\n\
         [[tool.uv.index]]\nurl = '{url}'\ndefault = true\n"
    );
    world.write("app/pyproject.toml", manifest);
    world.write("app/src/app/__init__.py", "");
    world.write("user/.local/share/uv/python/mine/bin/python", "");
    setup_script(&world, "uv sync");
    commit(&world, ".venv __pycache__ dist");
    let script = format!(
        "uv build; uv run -m unittest; uvx() {{ uv tool run \"$@\"; }}
        uvx --default-index {url} greeting; mkdir ~/.local/share/uv/python/downloaded"
    );
    world.job("job", "", &script).ok().says("Ran 1 test").says("hello").never_says("hardlink");
    assert_ne!(world.sh("find ~/.cache/uv -name greeting.py"), "");

    world.sh("uv sync");
    let module = ".venv/lib/*/site-packages/greeting.py";
    world.job("editor", "--no-fence", &format!("echo edit >> {module}")).ok();
    assert_eq!(world.sh(&format!("cat {module}")), MODULE.trim_end());
    assert_closed(&world, ".config/uv/uv.toml .local/share/uv/{tools/new,python/mine/bin/python}");
}
