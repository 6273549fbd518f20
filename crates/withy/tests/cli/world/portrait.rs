//! The oracle for a round trip. It knows a tree only through coreutils and git.

use std::path::Path;

use super::World;

/// Every entry with its kind, mode, target and bytes, and all that git knows about the worktree.
/// Folders and files that cannot be read are opened up, and closed again.
const PORTRAIT: &str = r#"
    set -o pipefail
    export GIT_OPTIONAL_LOCKS=0 LC_ALL=C
    admin=$(git rev-parse --absolute-git-dir)
    entries() (
        cd "$1"
        shopt -s dotglob nullglob
        for name in *; do
            path="$2$name"
            case $path in admin/index | admin/sharedindex.*) continue ;; esac
            mode=$(stat -c %a "./$name")
            printf '%q %s %s ' "$path" "$(stat -c %F "./$name")" "$mode"
            if [ -L "./$name" ]; then readlink "./$name"; continue; fi
            [ -r "./$name" ] && { [ ! -d "./$name" ] || [ -x "./$name" ]; } || chmod u+rx "./$name"
            if [ -d "./$name" ]; then echo; entries "./$name" "$path/"
            elif [ -f "./$name" ]; then cksum < "./$name"
            else echo; fi
            [ "$(stat -c %a "./$name")" = "$mode" ] || chmod "$mode" "./$name"
        done
    )
    entries . ""
    entries "$admin" admin/
    git ls-files --stage -v
    git ls-files --resolve-undo
    git rev-parse HEAD --symbolic-full-name HEAD
    git reflog show --date=raw --format='%H %gd %gn %gs' HEAD
    for branch in $(git symbolic-ref -q HEAD); do git reflog show --date=raw --format='%H %gd %gn %gs' "$branch"; done
    git for-each-ref refs/worktree refs/bisect refs/rewritten
    git status --porcelain=v2 --untracked-files=all --ignore-submodules=none 2>&1"#;

impl World {
    /// All that a user could notice about the worktree at `path`, apart from file times.
    #[track_caller]
    pub(crate) fn portrait(&self, path: &Path) -> String {
        self.sh_in(path, PORTRAIT)
    }

    /// Waits until the trash is empty, and has git drop every object that it may.
    #[track_caller]
    pub(crate) fn collect_garbage(&self) {
        self.await_quiet();
        self.sh("git reflog expire --expire=now --all && git gc --quiet --prune=now");
    }
}
