//! Real input, garbled at random and given to the parsers that Withy has of its own. Those of the
//! agents' streams and of rules get the same in `withy-agents`.

mod git_output;
mod index_file;
mod snapshots;

use fastrand::Rng;

/// `whole` with one to three stretches cut off, dropped, added, repeated or overwritten.
fn garbled(whole: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = whole.to_vec();
    for _ in 0..random.usize(1..4) {
        let (at, length) = (random.usize(..=bytes.len()), random.usize(..12));
        let end = (at + length).min(bytes.len());
        let any = random.u8(..);
        let filler = vec![random.choice([0, b' ', b'\n', b'9', 0x80, 0xff, any]).unwrap(); length];
        match random.u8(..8) {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..end)),
            2 => drop(bytes.splice(at..at, filler)),
            3 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
            4 if at < end => bytes[at] ^= 1 << random.u8(..8),
            _ => drop(bytes.splice(at..end, filler)),
        }
    }
    bytes
}

/// A generator for each seed.
fn generators() -> impl Iterator<Item = Rng> {
    let seeds = crate::world::seeds(1).into_iter();
    seeds.inspect(|seed| println!("WITHY_TEST_SEED={seed}")).map(Rng::with_seed)
}
