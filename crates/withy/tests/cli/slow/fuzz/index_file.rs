//! Withy's own reader and rewriter of git's index.

use std::fs;

use withy_git::{IndexFile, Oid, Restamp, restamp};

use super::{garbled, generators};
use crate::world::World;

/// An index of each version, with a cached tree, a resolved conflict and extended flags; and the
/// entries that git lists for it.
fn samples() -> Vec<(Vec<u8>, String)> {
    let world = World::new();
    world.sh("git switch -qc other; echo a > README.md; git commit -qam a; git switch -q main
         echo b > README.md; git commit -qam b; git merge -q other || git add .; git write-tree");
    let sample = |change| {
        let listed = world.sh(&format!("{change}; git ls-files --format='%(objectname) %(path)'"));
        (fs::read(world.path("app/.git/index")).unwrap(), listed)
    };
    [":", "touch src/library; git add -N .", "git update-index --index-version 4"]
        .map(sample)
        .into()
}

fn entries(bytes: &[u8], id_len: usize) -> Vec<(Vec<u8>, Option<&[u8]>)> {
    let files = IndexFile::parse(bytes, id_len).unwrap().files;
    files.into_iter().map(|file| (file.path.into(), file.object)).collect()
}

#[test]
fn it_reads_what_git_lists() {
    for ((bytes, listed), version) in samples().into_iter().zip(2..) {
        assert_eq!(bytes[7], version);
        let index = IndexFile::parse(&bytes, 20).unwrap();
        let lines = index.files.iter().map(|file| {
            let oid = Oid::from_raw(file.object.unwrap()).unwrap();
            format!("{oid} {}", String::from_utf8_lossy(&file.path))
        });
        assert_eq!(lines.collect::<Vec<_>>().join("\n"), listed);
        assert!(index.other_objects.len() >= 3, "the stages of the conflict are missing");
    }
}

#[test]
fn no_damage_makes_it_panic_or_give_a_partial_id_or_change_an_entry() {
    let samples = samples();
    for mut random in generators() {
        let mut refused = 0;
        for _ in 0..30_000 {
            let bytes = garbled(&random.choice(&samples).unwrap().0, &mut random);
            let id_len = random.choice([20, 20, 20, 32]).unwrap();
            match IndexFile::parse(&bytes, id_len) {
                Some(index) => assert!(index.objects().all(|object| object.len() == id_len)),
                None => refused += 1,
            }
            if let Some(new) = restamp(&bytes, id_len, |_| Restamp::Unknown) {
                assert_eq!(entries(&new, id_len), entries(&bytes, id_len));
            }
        }
        assert!((1..30_000).contains(&refused), "{refused} were refused");
    }
}
