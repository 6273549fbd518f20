//! File access that keeps to one directory.

use std::fs;
use std::io::{self, ErrorKind, Write};

use withy_os::{Copier, Dir, Kind, Time, raw};

use crate::place;

const TIME: Time = Time { seconds: 1_500_000_000, nanos: 123_456_700 };

fn write(dir: &Dir, name: &str, mode: u32) {
    dir.create_file(name.as_bytes(), mode).unwrap().write_all(name.as_bytes()).unwrap();
}

fn read(dir: &Dir, name: &str) -> String {
    io::read_to_string(dir.open_file(name.as_bytes()).unwrap()).unwrap()
}

#[test]
fn a_directory_keeps_its_id_when_it_moves_and_another_never_has_it() {
    let place = place();
    let id = place.dir.create_path(b"one").unwrap().own_stat().unwrap().id;
    let trash = place.dir.create_path(b"trash").unwrap();
    place.dir.rename(b"one", &trash, b"moved").unwrap();
    trash.open_dir(b"moved").unwrap().set_own_metadata(0o755, TIME).unwrap();
    assert!(trash.stat(b"moved").unwrap().unwrap().id.is_same(&id));
    assert!(!place.dir.create_path(b"one").unwrap().own_stat().unwrap().id.is_same(&id));
    assert_eq!(trash.stat(b"moved").unwrap().unwrap().modified, TIME);
}

#[test]
fn only_replace_overwrites() {
    let place = place();
    let dir = &place.dir;
    ["a", "b"].into_iter().for_each(|name| write(dir, name, 0o644));
    assert_eq!(dir.rename(b"a", dir, b"b").unwrap_err().kind(), ErrorKind::AlreadyExists);
    assert_eq!(dir.create_file(b"b", 0o644).unwrap_err().kind(), ErrorKind::AlreadyExists);
    dir.replace(b"a", dir, b"b").unwrap();
    assert_eq!((read(dir, "b"), dir.stat(b"a").unwrap()), ("a".into(), None));
    dir.hard_link(b"b", dir, b"c").unwrap();
    assert_eq!(dir.stat(b"b").unwrap().unwrap().links, 2);
    assert_eq!(dir.stat(b"../b").unwrap_err().kind(), ErrorKind::InvalidInput);
    assert!(dir.try_descend(b"b/x").unwrap().is_none());
}

#[test]
fn a_deep_read_only_tree_is_listed_synced_and_removed() {
    let (place, way) = (place(), ["a-folder-with-a-long-name"; 14].join("/"));
    let deep = place.dir.create_path(way.as_bytes()).unwrap();
    let names: Vec<_> =
        (0..300).map(|number| format!("файл-with-a-long-name-{number:03}")).collect();
    names.iter().for_each(|name| write(&deep, name, 0o444));
    assert_eq!(deep.names().unwrap().iter().map(|it| it.to_string()).collect::<Vec<_>>(), names);
    assert_eq!(Dir::open(&place.path.join(&way)).unwrap().names().unwrap().len(), 300);
    withy_os::sync_file(&deep.open_file(names[0].as_bytes()).unwrap()).unwrap();
    deep.sync().unwrap();
    assert!(place.dir.space().unwrap().total > 0);
    assert_eq!(
        place.dir.remove_dir(b"a-folder-with-a-long-name").unwrap_err().kind(),
        ErrorKind::DirectoryNotEmpty
    );
    drop(deep);
    place.dir.remove_all(b"a-folder-with-a-long-name").unwrap();
    assert_eq!(place.dir.names().unwrap(), []);
}

#[test]
fn a_copy_has_the_content_mode_and_time_but_not_the_id() {
    let place = place();
    let to = place.dir.create_path(b"to").unwrap();
    write(&place.dir, "file", 0o644);
    let copier = Copier::new().unwrap();
    copier.copy(&place.dir, &to, b"file", 0o444, TIME).unwrap();
    let [original, copy] = [&place.dir, &to].map(|dir| dir.stat(b"file").unwrap().unwrap());
    assert_eq!((read(&to, "file"), copy.mode, copy.modified), ("file".into(), 0o444, TIME));
    assert!(!copy.id.is_same(&original.id));
    assert_eq!(copier.has_cloned(), to.can_clone());
    to.set_mode(b"file", 0o644).unwrap();
    assert_eq!(to.stat(b"file").unwrap().unwrap().mode, 0o644);
}

#[test]
fn a_touch_moves_only_the_change_time() {
    let place = place();
    let before = place.dir.own_stat().unwrap();
    let after = crate::until(|| {
        Some(place.dir.touch().unwrap()).filter(|now| now.changed > before.changed)
    });
    assert_eq!(after.modified, before.modified);
}

#[test]
#[cfg_attr(target_vendor = "win7", ignore = "this target runs under Wine, which has no junctions")]
fn a_link_to_a_directory_is_never_followed() {
    let place = place();
    let (tree, outside) = (place.dir.create_path(b"tree").unwrap(), place.path.join("outside"));
    write(&place.dir.create_path(b"outside").unwrap(), "kept", 0o644);
    // On Windows this makes a junction.
    let target = [&raw::slashed(&outside)[..], b"/."].concat();
    tree.create_link(b"link", &target).unwrap();
    assert!(place.path.join("tree/link/kept").exists());
    assert_eq!(tree.stat(b"link").unwrap().unwrap().kind, Kind::Link);
    assert_eq!(tree.read_link(b"link").unwrap()[..], target);
    assert!(tree.try_descend(b"link").unwrap().is_none() && tree.set_mode(b"link", 0o700).is_err());
    assert!(Dir::open(&place.path.join("tree/link")).is_err());
    assert!(Dir::open(&place.path.join("tree/link/.")).is_ok());
    drop(tree);
    place.dir.remove_all(b"tree").unwrap();
    assert_eq!(fs::read_to_string(outside.join("kept")).unwrap(), "kept");
}
