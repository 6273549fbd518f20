//! Withy's own reader of git's index.

use std::fs;

use fastrand::Rng;
use withy_git::{IndexFile, Oid};

use crate::world::{World, seeds};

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
fn no_damage_makes_it_panic_or_give_a_partial_id() {
    let samples = samples();
    for seed in seeds(1) {
        println!("WITHY_TEST_SEED={seed}");
        let (mut random, mut refused) = (Rng::with_seed(seed), 0);
        for _ in 0..30_000 {
            let mut bytes = random.choice(&samples).unwrap().0.clone();
            for _ in 0..random.usize(1..4) {
                let (at, length) = (random.usize(..=bytes.len()), random.usize(..12));
                let end = (at + length).min(bytes.len());
                let any = random.u8(..);
                let filler = vec![random.choice([0, 0x80, 0xff, any]).unwrap(); length];
                match random.u8(..8) {
                    0 => bytes.truncate(at),
                    1 => drop(bytes.drain(at..end)),
                    2 => drop(bytes.splice(at..at, filler)),
                    _ => drop(bytes.splice(at..end, filler)),
                }
            }
            let id_len = random.choice([20, 20, 20, 32]).unwrap();
            match IndexFile::parse(&bytes, id_len) {
                Some(index) => assert!(index.objects().all(|object| object.len() == id_len)),
                None => refused += 1,
            }
        }
        assert!((1..30_000).contains(&refused), "{refused} were refused");
    }
}
