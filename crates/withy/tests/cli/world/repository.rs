//! The oracle for what a job must leave alone in a repository.

use super::World;

/// A user's repository in daily use: a remote, a tag, another branch, a stash and a hook.
const LIVED_IN: &str = "
    git clone -q --bare . ../origin.git; git remote add origin $WORLD/origin.git; git fetch -q
    git remote set-head origin main > /dev/null
    git tag -a -m release v1
    git switch -qc side; echo side > side.txt; git add .; git commit -qm side; git switch -q main
    echo stashed > README.md; git stash -q
    printf '#!/bin/sh\\necho the hook ran >&2\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit";

/// Every file of the git directory, except objects and those of Withy's trees.
const GIT_FILES: &str = r"
    cd .git
    find . \( -path ./objects -o -path ./worktrees -o -path '*/withy' \) -prune -o -printf '%p %y %m\n' | sort
    find . \( -path ./objects -o -path ./worktrees -o -path '*/withy' \) -prune -o -type f -exec cksum {} + | sort";

impl World {
    /// Like [`Self::new`], with a repository that has more to lose.
    pub(crate) fn lived_in() -> Self {
        let world = Self::new();
        world.sh(LIVED_IN);
        world
    }

    /// The git data of `app` that is the user's. Fails unless all its objects are there.
    #[track_caller]
    pub(crate) fn users_git_data(&self) -> String {
        self.sh("git fsck --no-dangling --no-progress 2>&1 | sed 's/^/fsck: /'")
            + &self.sh(GIT_FILES)
    }
}
