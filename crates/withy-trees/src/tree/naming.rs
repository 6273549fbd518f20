//! Choosing a tree's name.

use withy_store::{Id, Name, Store, TreeRecord};

use crate::base::{Code, Error, Result};

const MAX_WORDS: usize = 4;
const MAX_BYTES: usize = 40;
const STOP_WORDS: &[&str] = &["a", "an", "and", "for", "in", "of", "on", "please", "the", "to"];
const FALLBACK_NAMES: &[&str] = &[
    "alder", "aspen", "beech", "birch", "cedar", "elder", "elm", "fir", "hazel", "holly", "larch",
    "linden", "maple", "oak", "osier", "pine", "poplar", "rowan", "sallow", "spruce", "yew",
];

/// How a new tree gets its name.
#[derive(Debug, Clone)]
pub enum Naming {
    /// This name, or fail.
    Exactly(Name),
    /// The first free name among `stem`, `stem-2` and so on, starting at the number `from`.
    Free { stem: String, from: u32 },
}

impl Naming {
    /// Names a tree after the first words of `text`. If there are none, `seed` picks a fallback.
    pub fn after(text: &str, seed: &Id) -> Self {
        let pick = seed.as_str().bytes().map(usize::from).sum::<usize>() % FALLBACK_NAMES.len();
        Self::Free { stem: slug(text).unwrap_or_else(|| FALLBACK_NAMES[pick].into()), from: 1 }
    }

    /// Appends `word` to the name.
    pub fn with_suffix(self, word: &str) -> Result<Self> {
        let longer = |stem: &str| format!("{stem}-{}", slug(word).unwrap_or_else(|| "x".into()));
        match self {
            Self::Free { stem, from } => Ok(Self::Free { stem: longer(&stem), from }),
            Self::Exactly(name) => {
                longer(name.as_str()).parse().map(Self::Exactly).map_err(|why| {
                    Error::usage(Code::Usage, format!("{name} cannot have `-{word}` added: {why}"))
                })
            }
        }
    }

    /// Returns the naming for a further tree with the same stem.
    pub fn again(self) -> Self {
        Self::Free { stem: self.stem().into(), from: 2 }
    }

    pub(crate) fn stem(&self) -> &str {
        match self {
            Self::Exactly(name) => name.as_str(),
            Self::Free { stem, .. } => stem,
        }
    }

    /// Returns the names to try, in order.
    pub(crate) fn candidates(&self) -> impl Iterator<Item = Name> {
        let numbers = match self {
            Self::Exactly(_) => 1..2,
            Self::Free { from, .. } => *from..u32::MAX,
        };
        numbers.map_while(|number| match number {
            1 => self.stem().parse().ok(),
            _ => format!("{}-{number}", self.stem()).parse().ok(),
        })
    }
}

/// Turns the first significant words of `text` into a valid name.
pub fn slug(text: &str) -> Option<String> {
    let line = text.lines().find(|line| line.contains(char::is_alphanumeric))?.to_lowercase();
    let words = line.split(|c: char| !c.is_alphanumeric());
    let words = words.filter(|word| !word.is_empty() && !STOP_WORDS.contains(word));
    let slug = words.take(MAX_WORDS).collect::<Vec<_>>().join("-");
    let slug = slug[..slug.floor_char_boundary(MAX_BYTES)].trim_end_matches('-');
    Some(slug.to_owned()).filter(|slug| !slug.is_empty())
}

/// Returns another live tree of the same repository that has taken this one's name.
pub(crate) fn live_tree_with_same_name(
    store: &Store,
    record: &TreeRecord,
) -> Result<Option<TreeRecord>> {
    let mut named = store.trees_named(record.name.as_str())?.into_iter();
    Ok(named
        .find(|other| other.repo == record.repo && other.id != record.id && !other.state.is_gone()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_two(text: &str) -> Vec<String> {
        let naming = Naming::after(text, &"seedseed".parse().unwrap());
        naming.candidates().take(2).map(|name| name.to_string()).collect()
    }

    #[test]
    fn names_come_from_the_first_words() {
        assert_eq!(
            first_two("Fix the login redirect"),
            ["fix-login-redirect", "fix-login-redirect-2"]
        );
        assert_eq!(first_two("\n# Add `--dry-run` to rm, quickly\nmore")[0], "add-dry-run-rm");
        assert_eq!(first_two("Größe prüfen")[0], "größe-prüfen");
    }

    #[test]
    fn any_text_gives_a_name() {
        for text in ["", "!!!", "the", "../../x", "İİİ", &"語".repeat(500), "x.lock", "\0\u{1b}[2J"]
        {
            assert_eq!(first_two(text).len(), 2, "{text:?}");
        }
    }
}
