//! The oracle for a round trip. It inspects a tree only through the standard library and git.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs::{self, Metadata, Permissions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::World;

/// A script that prints the admin directory, and then all that git knows about the worktree.
const GIT_VIEW: &str = r#"
    export GIT_OPTIONAL_LOCKS=0 LC_ALL=C
    git rev-parse --absolute-git-dir
    git ls-files --stage -v
    git ls-files --resolve-undo
    branch=$(git symbolic-ref -q HEAD) || true
    echo "on $branch"
    if git rev-parse -q --verify HEAD; then
        for ref in HEAD $branch; do git reflog show --date=raw --format='%H %gd %gn %gs' "$ref" --; done
    fi
    git for-each-ref refs/worktree refs/bisect refs/rewritten
    git status --porcelain=v2 --untracked-files=all --ignore-submodules=none 2>&1"#;

impl World {
    /// Describes all that a user could notice about the worktree at `path`, apart from file times.
    #[track_caller]
    pub(crate) fn describe_tree(&self, path: &Path) -> String {
        let view = self.sh_in(path, GIT_VIEW);
        let (admin, view) = view.split_once('\n').unwrap();
        let mut portrait = String::new();
        for (root, label) in [(self.path(path), "."), (admin.into(), "admin")] {
            walk(&root, &mut |place, stat| {
                let name = Path::new(label).join(place.strip_prefix(&root).unwrap());
                // A restore refreshes the stat data in these; git has listed their entries.
                let text = name.to_string_lossy();
                if text != "admin/index" && !text.starts_with("admin/sharedindex.") {
                    let content = content(place, stat);
                    writeln!(portrait, "{name:?} {:o} {content}", stat.mode()).unwrap();
                }
            });
        }
        portrait + view
    }

    /// The mtime and the ctime of everything below `path`.
    pub(crate) fn times(&self, path: &Path) -> BTreeMap<PathBuf, [(i64, i64); 2]> {
        let mut times = BTreeMap::new();
        walk(path, &mut |place, stat| {
            let both = [(stat.mtime(), stat.mtime_nsec()), (stat.ctime(), stat.ctime_nsec())];
            times.insert(place.to_owned(), both);
        });
        times.remove(path);
        times
    }

    /// Waits until the trash is empty, and has git drop every object that it may.
    #[track_caller]
    pub(crate) fn collect_garbage(&self) {
        self.await_quiet();
        self.sh("git reflog expire --expire=now --all && git gc --quiet --prune=now");
    }
}

/// Visits `place` and all below it. An unreadable entry is made readable for the visit.
fn walk(place: &Path, visit: &mut dyn FnMut(&Path, &Metadata)) {
    let stat = place.symlink_metadata().unwrap();
    let needed = if stat.is_dir() { 0o500 } else { 0o400 };
    let set_mode = |mode| {
        if stat.mode() & needed != needed {
            fs::set_permissions(place, Permissions::from_mode(mode)).unwrap();
        }
    };
    set_mode(stat.mode() | needed);
    visit(place, &stat);
    if stat.is_dir() {
        let mut children: Vec<_> =
            place.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        children.sort();
        children.iter().for_each(|child| walk(child, visit));
    }
    set_mode(stat.mode());
}

fn content(place: &Path, stat: &Metadata) -> String {
    if stat.is_symlink() {
        format!("{:?}", place.read_link().unwrap())
    } else if stat.is_file() {
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(fs::read(place).unwrap());
        format!("{} {hash:x}", stat.len())
    } else {
        String::new()
    }
}
