//! Telling a user who is refused for lack of disk space how much `gc` would free.

use bytesize::ByteSize;

use super::gc;
use crate::base::space::Shortage;
use crate::base::{Context, Error, Flag, Verb, hint};

/// Adds to `error` what `gc` would free, if a volume had too little space.
pub(crate) fn explain_shortage(cx: &Context, error: Error) -> Error {
    if !error.source.as_ref().is_some_and(|source| source.is::<Shortage>()) {
        return error;
    }
    let collectable = gc::collect(cx, false).map(|due| {
        let trees = due.trees.iter().filter_map(|tree| tree.outcome.as_ref().ok().copied());
        ByteSize(trees.chain(due.expired.iter().map(|(_, snapshot)| snapshot.bytes)).sum())
    });
    error.and_hint(match collectable {
        Ok(ByteSize(0)) => hint![Verb::Gc, " would free nothing"],
        Ok(bytes) => hint![Verb::Gc.with(Flag::Yes), format!(" would free about {bytes}")],
        Err(error) => hint!["what ", Verb::Gc, format!(" would free is not known: {error}")],
    })
}
