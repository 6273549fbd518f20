//! Drive letters that `subst` has mapped to directories.
//!
//! They belong to one logon session, so a sandboxed agent may not have them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A drive letter, and the directory that it is mapped to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Drive {
    letter: char,
    /// Without a separator at its end.
    #[serde(rename = "folder")]
    dir: String,
}

/// All `subst` drives.
#[derive(Debug, Clone, Default)]
pub struct Drives(Vec<Drive>);

impl Drives {
    /// The drives of this process. Only Windows has any.
    pub fn of_system() -> Self {
        #[cfg(windows)]
        return Self::new(crate::windows::device_of);
        #[cfg(unix)]
        Self::default()
    }

    /// Builds the list from `device_of`, which looks a letter up as `QueryDosDevice` does.
    pub fn new(device_of: impl Fn(char) -> Option<String>) -> Self {
        // A real volume or a network drive is a `\Device`.
        let dir_of = |letter| super::names::plain(device_of(letter)?.trim_end_matches('\\'));
        let resolve = |letter| {
            let mut dir = dir_of(letter)?;
            // A drive may be mapped into another; more steps than letters mean a cycle.
            for _ in 0..26 {
                match letter_at(&dir).and_then(dir_of) {
                    Some(outer) => dir.replace_range(..2, &outer),
                    None => return Some(Drive { letter, dir }),
                }
            }
            None
        };
        Self(('A'..='Z').filter_map(resolve).collect())
    }

    /// Rewrites each absolute path on a `subst` drive in `text` to use the real directory, whether
    /// or not the file exists. Also returns the drives that were used.
    pub fn rewrite(&self, text: &str) -> (String, Vec<Drive>) {
        let mut rewritten = String::new();
        let mut used = Vec::new();
        let mut done = 0;
        for (colon, _) in text.match_indices(':') {
            let Some((before, path)) =
                colon.checked_sub(1).and_then(|at| text.split_at_checked(at))
            else {
                continue;
            };
            let separator =
                [r"\\", r"\", "//", "/"].into_iter().find(|it| path[2..].starts_with(it));
            let drive = self.0.iter().find(|drive| Some(drive.letter) == letter_at(path));
            // Neither the end of a word, nor the scheme of a URL.
            if let Some((drive, separator)) = drive.zip(separator.filter(|&it| it != "//"))
                && !before.ends_with(|c: char| c.is_alphanumeric() || c == '_')
            {
                rewritten.extend([&before[done..], &drive.dir.replace('\\', separator)]);
                done = colon + 1;
                if !used.contains(drive) {
                    used.push(drive.clone());
                }
            }
        }
        (rewritten + &text[done..], used)
    }
}

impl fmt::Display for Drive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r"{}:\ is {}\", self.letter, self.dir)
    }
}

fn letter_at(path: &str) -> Option<char> {
    match path.as_bytes() {
        [letter, b':', ..] => Some(letter.to_ascii_uppercase().into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drives() -> Drives {
        Drives::new(|letter| {
            let device = match letter {
                'C' => r"\Device\HarddiskVolume3",
                'N' => r"\Device\LanmanRedirector\;N:0\host\share",
                'R' => r"\??\C:\",
                'U' => r"\??\UNC\host\share",
                'V' => r"\??\w:\inner",
                'W' => r"\??\C:\My Work",
                'X' => r"\??\Y:\x",
                'Y' => r"\??\X:\y",
                _ => return None,
            };
            Some(device.into())
        })
    }

    #[test]
    fn paths_get_their_real_directories_in_their_own_style() {
        let (text, used) = drives().rewrite(r#"w:\new.rs, (W:/a/b) "W:\\c" V:\ü R:\x U:\y"#);
        let first = r#"C:\My Work\new.rs, (C:/My Work/a/b) "C:\\My Work\\c""#;
        assert_eq!(text, format!(r"{first} C:\My Work\inner\ü C:\x \\host\share\y"));
        assert_eq!(used.iter().map(|drive| drive.letter).collect::<String>(), "WVRU");
        assert_eq!(used[0].to_string(), r"W:\ is C:\My Work\");
    }

    #[test]
    fn nothing_is_guessed() {
        let text = r":/ C:\a N:\a Q:\a X:\a W:a W: now:\a w://host é:\ _W:\a W:";
        assert_eq!(drives().rewrite(text), (text.into(), Vec::new()));
    }
}
