//! Removing a tree, and bringing it back exactly: its files.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::world::World;

impl World {
    /// Makes the tree `work` with `script`, and checks that `rm` and `restore` lose nothing of it.
    #[track_caller]
    pub(crate) fn round_trip(&self, script: &str) -> PathBuf {
        self.round_trip_by("rm", script, "")
    }

    /// The same by `command`, with `meanwhile` run in the source while the tree is away.
    #[track_caller]
    pub(crate) fn round_trip_by(&self, command: &str, script: &str, meanwhile: &str) -> PathBuf {
        let path = self.tree("work", "touch $WORLD/born");
        self.sh_in(&path, script);
        let born = self.path("born").metadata().unwrap();
        let (before, mut changed) = (self.describe_tree(&path), self.times(&path));
        changed.retain(|_, [_, ctime]| *ctime > (born.ctime(), born.ctime_nsec()));

        self.remove_and_collect(command, "work");
        self.sh(meanwhile);
        self.withy("restore work").ok();
        self.assert_unchanged_tree(&path, &before);
        let times = self.times(&path);
        for (file, [mtime, _]) in changed {
            assert_eq!(times[&file][0], mtime, "the mtime of {file:?}");
        }
        self.sh_in(&path, "git fsck --no-dangling");
        path
    }

    /// Removes the tree `name` by `command`, until nothing but its snapshot has its work.
    #[track_caller]
    pub(crate) fn remove_and_collect(&self, command: &str, name: &str) {
        let path = self.tree_path(name);
        self.withy(&format!("{command} {name}")).ok().says("Restorable until");
        self.collect_garbage();
        assert!(!path.exists(), "{}", self.withy(&format!("show {name}")));
        self.assert_no_leftovers();
    }

    /// Asserts that there is no trash, and nothing half built.
    #[track_caller]
    pub(crate) fn assert_no_leftovers(&self) {
        let find =
            "find ../home/trees -maxdepth 2 -name '.*'; ls -A .git/withy 2>/dev/null || true";
        assert_eq!(self.sh(find), "");
    }

    /// Compares the tree at `path` with an earlier portrait, and shows only the lines that differ.
    #[track_caller]
    pub(crate) fn assert_unchanged_tree(&self, path: &Path, before: &str) {
        let now = self.describe_tree(path);
        let only = |one: &str, other: &str| {
            let other: HashSet<_> = other.lines().collect();
            one.lines().filter(|line| !other.contains(line)).collect::<Vec<_>>().join("\n")
        };
        assert!(now == before, "lost:\n{}\ngained:\n{}", only(before, &now), only(&now, before));
    }
}

#[test]
fn staged_unstaged_and_ignored_work_comes_back() {
    let world = World::new();
    let path = world.round_trip(
        "echo staged > README.md; git add .; echo unstaged > README.md; echo secret > .env
         mkdir own; echo '*' > own/.gitignore; echo kept > own/notes; git rm -q src/lib.txt
         echo later > intended; git add -N intended
         git commit -q --allow-empty --only -m abandoned; git reset -q --soft HEAD~",
    );
    assert_eq!(world.sh_in(&path, "git show :README.md"), "staged");
    world.sh("! git cat-file -e $(echo secret | git hash-object --stdin)");
    assert_eq!(world.sh("stat -c %a ../home/objects ../home/objects/* | sort -u"), "600\n700");
}

#[test]
fn modes_times_links_and_empty_directories_come_back() {
    let world = World::new();
    world.write("outside/file", "untouched");
    world.round_trip(
        "mkdir -p empty/within sticky; chmod 1777 sticky; mkfifo -m 640 pipe; touch nothing
         echo x > private; chmod 600 private; echo x > setuid; chmod 4755 setuid; chmod 664 README.md
         ln -s README.md near; ln -s nowhere dangling; ln -s $WORLD/outside out; ln -s loop loop
         echo x > one; ln one two; rm -r src; ln -s empty src; chmod 750 .
         touch -d '1965-01-01 00:00:00.25' one; touch -d 2100-01-01 private
         touch -h -d 2001-01-01 near empty .gitignore",
    );
    assert_eq!(world.read("outside/file"), "untouched");
}

#[test]
fn holes_and_hard_links_come_back_and_count_once() {
    let world = World::new();
    let path = world.tree(
        "work",
        "truncate -s 1T disk.log; for at in 0 5000 900G; do echo data | dd of=disk.log seek=$at oflag=seek_bytes conv=notrunc; done
         truncate -s 1G hole; echo end >> hole; ln hole src/hole; ln README.md again
         head -c 1M /dev/urandom > h0; for n in $(seq 20); do ln h0 h$n; done
         head -c 2M /dev/urandom > $WORLD/outside; ln $WORLD/outside shared",
    );
    let look = "stat -c '%n %s %h' disk.log hole README.md h0; cksum h20; tail -c 4 src/hole
        for at in 0 5000 900G; do dd if=disk.log skip=$at iflag=skip_bytes bs=5 count=1; done";
    let before = world.sh_in(&path, look);
    let removal = &world.withy("rm work --json").ok().json()[0]["removal"];
    let mebibytes = |key: &str| removal[key].as_u64().unwrap() >> 20;
    assert_eq!([mebibytes("saved_bytes"), mebibytes("freed_bytes")], [3, 1]);
    world.collect_garbage();
    world.assert_no_leftovers();
    world.withy("restore work").ok();
    assert_eq!(world.sh_in(&path, look), before);
    assert_eq!(world.sh_in(&path, "du -sm . | cut -f1"), "4");
}

#[test]
fn slow_extended_attributes_and_acls_come_back() {
    let world = World::new();
    // It lets the user 4242 read, and is in the form that the kernel takes.
    let set = "python3 -c \"import os, struct
entries = [(1, 7, -1), (2, 5, 4242), (4, 5, -1), (16, 5, -1), (32, 0, -1)]
acl = struct.pack('<I', 2) + b''.join(struct.pack('<HHi', *entry) for entry in entries)
for path in ['.', 'README.md', 'src', 'shut']: os.setxattr(path, 'user.note', path.encode() * 99)
os.setxattr('src', 'system.posix_acl_default', acl); os.setxattr('shut', 'system.posix_acl_access', acl)\"";
    let get = "chmod u+r shut; python3 -c \"import os
for path in ['.', 'README.md', 'src', 'src/lib.txt', 'shut']:
    print([(name, os.getxattr(path, name)) for name in sorted(os.listxattr(path))])\"; chmod u-r shut";
    let path = world.tree("work", &format!("touch shut; {set}; chmod 050 shut"));
    let before = world.sh_in(&path, get);
    assert!(before.contains("posix_acl_default") && before.contains("user.note"), "{before}");
    for _ in 0..2 {
        world.remove_and_collect("rm", "work");
        world.withy("restore work").ok();
        assert_eq!(world.sh_in(&path, &format!("test $(stat -c %a shut) = 50; {get}")), before);
    }
}

#[test]
fn read_only_and_unreadable_entries_come_back() {
    World::new().round_trip(
        "mkdir -p ro.log/deep shut/in; echo x > ro.log/deep/file; chmod -R a-w ro.log
         echo y > shut/in/file; chmod 0 shut/in/file shut/in shut
         echo z > unreadable; chmod 0 unreadable; chmod 555 src .",
    );
}

#[test]
fn odd_names_come_back_whether_committed_staged_new_or_ignored() {
    let world = World::new();
    let make = r#"for name in $'\xff\xfe' $'a\nb' $'cr\r' -rf ' ' '"q"' 'b\s' '*' ':(top)x' ':!y' é $'e\xcc\x81' \
            "$(printf 'n%.0s' {1..240})"; do
        echo "$name" > "./$name$end"; mkdir "./$name.d$end"; echo "$end" > "./$name.d$end/$name"
    done"#;
    world.sh(&format!("end=; {make}; git add .; git commit -qm odd"));
    world.round_trip(&format!("end=1; {make}; git add .; for end in 2 .log; do {make}; done"));
}

#[test]
fn edits_that_git_does_not_see_come_back() {
    let world = World::new();
    world.sh("echo old | tee assumed skipped stat; git add .; git commit -qm more
         git config status.showUntrackedFiles no; git config core.trustctime false
         git config core.checkStat minimal; git config core.fileMode false");
    let path = world.round_trip(
        "git update-index --assume-unchanged assumed; git update-index --skip-worktree skipped
         git config core.ignoreStat true; git add stat; echo new | tee assumed skipped stat hidden
         chmod +x src/lib.txt",
    );
    assert_eq!(world.sh_in(&path, "cat assumed skipped stat"), "new\nnew\nnew");
}

#[test]
fn slow_an_edit_that_keeps_size_and_mtime_comes_back_also_after_a_restore() {
    let world = World::new();
    let edit = |file| {
        format!("touch -r {file} $WORLD/time; printf X 1<> {file}; touch -r $WORLD/time {file}")
    };
    let path = world.round_trip(&edit("README.md"));
    world.sh_in(&path, &edit("src/lib.txt"));
    world.remove_and_collect("rm", "work");
    world.withy("restore work").ok();
    assert_eq!(world.sh_in(&path, "head -qn1 README.md src/lib.txt"), "Xld\nX");
}

#[test]
fn slow_bytes_that_filters_and_line_end_rules_would_change_come_back() {
    // Withy reads a light checkout itself, and asks git about a heavy one.
    for weight in ["1K", "2M"] {
        let world = World::new();
        world.sh(&format!("truncate -s {weight} weight"));
        world.sh(r"printf '*.txt text\n*.crlf eol=crlf\n*.nb filter=strip\n*.up filter=up\n*.id ident\n' > .gitattributes
             git config filter.strip.clean 'grep -v output'
             git config filter.up.clean 'tr A-Z a-z'; git config filter.up.smudge 'tr a-z A-Z'
             echo code | tee a.nb a.crlf a.up; echo '$Id$' > a.id; git add .; git commit -qm filters");
        let path =
            world.round_trip(r"echo output >> a.nb; printf 'a\r\nb\n' > mixed.txt; git add .");
        assert_eq!(world.sh_in(&path, "cat a.up a.nb"), "CODE\ncode\noutput");
        let saved = world.withy("snapshots work --json").ok().json()[0]["bytes"].as_u64();
        assert!(saved.unwrap() < 1000, "the untouched file was saved too");
    }
}

#[test]
fn a_changed_config_and_umask_do_not_change_what_comes_back() {
    let world = World::new();
    world.sh("ln -s README.md link; chmod +x src/lib.txt; git add .; git commit -qm link");
    let path = world.tree("work", "echo new > new");
    let before = world.describe_tree(&path);
    world.remove_and_collect("rm", "work");
    world.sh("cp .git/config ../config; echo '* filter=up' > .git/info/attributes
         git config filter.up.smudge 'tr a-z A-Z'; git config core.autocrlf true
         git config core.symlinks false; git config core.sparseCheckout true
         git replace $(git rev-parse :README.md :.gitignore)
         (umask 077; withy restore work)
         git replace -d $(git replace); mv ../config .git/config; rm .git/info/attributes");
    world.assert_unchanged_tree(&path, &before);
}

#[test]
fn a_socket_is_dropped_and_named() {
    let world = World::new();
    let path = world.tree("work", "echo new > new");
    let before = world.describe_tree(&path);
    drop(std::os::unix::net::UnixListener::bind(path.join("s")).unwrap());
    world.withy("rm work").ok().says("s (a socket or device");
    world.collect_garbage();
    world.withy("restore work").ok().says("without");
    world.assert_unchanged_tree(&path, &before);
}

#[test]
fn slow_an_edit_from_the_second_of_the_last_add_stays_visible_to_git() {
    let world = World::new();
    world.sh("git config core.trustctime false; git config core.checkStat minimal");
    let path = world.round_trip(
        "touch -d 2020-01-01 README.md; git add .; echo new > README.md
         touch -d 2020-01-01 README.md $(git rev-parse --git-path index)",
    );
    assert_eq!(world.sh_in(&path, "git status -s"), " M README.md");
}

#[test]
fn slow_a_path_that_is_too_long_for_the_kernel_comes_back() {
    let world = World::new();
    let descend =
        "name=$(printf 'n%.0s' {1..200}); for _ in {1..30}; do mkdir -p $name; cd $name; done";
    let path = world.tree("work", &format!("{descend}; echo deep > file"));
    world.remove_and_collect("rm", "work");
    world.withy("restore work").ok();
    assert_eq!(world.sh_in(&path, &format!("{descend}; cat file")), "deep");
}
