//! Links as Windows stores them, in a `REPARSE_DATA_BUFFER`, and as Withy spells them.
//!
//! A link's text must also say which of three kinds to recreate. So it has `/` between names, and
//! ends with `/` for a symbolic link to a directory, and with `/.` for a junction. As a path, it
//! means the same.

use super::names::plain;

const JUNCTION: u32 = 0xA000_0003;
const SYMBOLIC: u32 = 0xA000_000C;

/// A link, with its target in the usual form.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Link {
    File(String),
    Dir(String),
    Junction(String),
}

impl Link {
    /// Parses a reparse buffer. Returns `None` for any other reparse point, and for a mounted
    /// volume.
    pub(crate) fn read(buffer: &[u8], is_dir: bool) -> Option<Self> {
        let word = |at: usize| Some(u16::from_le_bytes(*buffer.get(at..)?.first_chunk()?));
        let tag = u32::from_le_bytes(*buffer.first_chunk()?);
        let (names, kind): (usize, fn(String) -> Self) = match tag {
            JUNCTION => (16, Self::Junction),
            SYMBOLIC if is_dir => (20, Self::Dir),
            SYMBOLIC => (20, Self::File),
            _ => return None,
        };
        let start = names + usize::from(word(8)?);
        let units = (start..start + usize::from(word(10)?)).step_by(2).map(word);
        let target = String::from_utf16(&units.collect::<Option<Vec<_>>>()?).ok()?;
        if target.starts_with(r"\??\") { plain(&target).map(kind) } else { Some(kind(target)) }
    }

    pub(crate) fn parse(text: &str) -> Self {
        let target = |text: &str| text.replace('/', r"\");
        match (text.strip_suffix("/."), text.strip_suffix('/')) {
            (Some(text), _) => Self::Junction(target(text)),
            (_, Some(text)) => Self::Dir(target(text)),
            _ => Self::File(target(text)),
        }
    }

    pub(crate) fn text(&self) -> String {
        let (target, ending) = match self {
            Self::File(target) => (target, ""),
            Self::Dir(target) => (target, "/"),
            Self::Junction(target) => (target, "/."),
        };
        target.replace('\\', "/") + ending
    }
}

/// The reparse buffer of a junction to the absolute `target`.
pub(crate) fn junction(target: &str) -> Option<Vec<u8>> {
    let real = format!(r"\??\{target}");
    let size = |text: &str| u16::try_from(text.encode_utf16().count() * 2).ok();
    let real_size = size(&real)?;
    let shown_size = size(target)?;
    let data_size = real_size.checked_add(shown_size)?.checked_add(12)?;
    let header = [data_size, 0, 0, real_size, real_size + 2, shown_size];
    let names = real.encode_utf16().chain([0]).chain(target.encode_utf16()).chain([0]);
    let rest = header.into_iter().chain(names).flat_map(u16::to_le_bytes);
    Some(JUNCTION.to_le_bytes().into_iter().chain(rest).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_link_comes_back_as_it_was() {
        for target in [r"..\ü b", r"C:\", "."] {
            for link in [Link::File, Link::Dir, Link::Junction].map(|kind| kind(target.into())) {
                // No file is called that.
                if link != Link::File(r"C:\".into()) {
                    assert_eq!(Link::parse(&link.text()), link);
                }
            }
        }
    }

    #[test]
    fn only_whole_links_are_read() {
        let buffer = junction(r"C:\ü").unwrap();
        assert_eq!(buffer[..16], [3, 0, 0, 0xA0, 36, 0, 0, 0, 0, 0, 16, 0, 18, 0, 8, 0]);
        assert_eq!(Link::read(&buffer, true), Some(Link::Junction(r"C:\ü".into())));
        assert_eq!(Link::read(&buffer[..20], true), None);
        assert_eq!(Link::read(&junction(r"Volume{1}\").unwrap(), true), None);

        let mut symbolic = *b"\x0c\0\0\xa0\x10\0\0\0\x02\0\x02\0\0\0\x02\0\x01\0\0\0p\0s\0";
        assert_eq!(Link::read(&symbolic, false), Some(Link::File("s".into())));
        symbolic[0] = 0x1b;
        assert_eq!(Link::read(&symbolic, false), None);
    }
}
