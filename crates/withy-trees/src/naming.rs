//! Choosing a tree's name.

use withy_store::Name;

const MOST_WORDS: usize = 4;
const MOST_BYTES: usize = 40;
const FILLERS: &[&str] = &["a", "an", "and", "for", "in", "of", "on", "please", "the", "to"];
const TREES: &[&str] = &[
    "alder", "aspen", "beech", "birch", "cedar", "elder", "elm", "fir", "hazel", "holly", "larch",
    "linden", "maple", "oak", "osier", "pine", "poplar", "rowan", "sallow", "spruce", "yew",
];

/// How a new tree gets its name.
#[derive(Debug, Clone)]
pub enum Naming {
    /// This name or none.
    Exactly(Name),
    /// A free name made of the first words of this text, or a generated one if it has no words.
    After(String),
}

impl Naming {
    /// The names to try, in order. `seed` picks a generated one.
    pub(crate) fn candidates(&self, seed: &str) -> Box<dyn Iterator<Item = Name>> {
        let text = match self {
            Self::Exactly(name) => return Box::new([name.clone()].into_iter()),
            Self::After(text) => text,
        };
        let generated =
            || TREES[seed.bytes().map(usize::from).sum::<usize>() % TREES.len()].to_owned();
        let stem = slug(text).unwrap_or_else(generated);
        let numbered = (1..u32::MAX).map(move |number| match number {
            1 => stem.clone(),
            _ => format!("{stem}-{number}"),
        });
        Box::new(numbered.map_while(|name| name.parse().ok()))
    }
}

/// The first telling words of `text`, as a valid name.
pub(crate) fn slug(text: &str) -> Option<String> {
    let line = text.lines().find(|line| line.contains(char::is_alphanumeric))?.to_lowercase();
    let words = line.split(|c: char| !c.is_alphanumeric());
    let words = words.filter(|word| !word.is_empty() && !FILLERS.contains(word));
    let slug = words.take(MOST_WORDS).collect::<Vec<_>>().join("-");
    let slug = slug[..slug.floor_char_boundary(MOST_BYTES)].trim_end_matches('-');
    Some(slug.to_owned()).filter(|slug| !slug.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_two(text: &str) -> Vec<String> {
        Naming::After(text.into()).candidates("seed").take(2).map(|name| name.to_string()).collect()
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
