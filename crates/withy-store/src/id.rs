//! Ids and names. Both are safe as file names and as parts of a ref.

use std::str::FromStr;
use std::{fmt, io};

use rusqlite::types::{Assign, ToSql};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Identifies a tree and its job, a convoy, a landing or a snapshot.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub struct Id(String);

impl Id {
    const LENGTH: usize = 8;

    pub fn random() -> io::Result<Self> {
        withy_os::random_name(Self::LENGTH).map(Self)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Id {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_id = text.len() == Self::LENGTH
            && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit());
        is_id.then(|| Self(text.into())).ok_or("an id is eight lower-case letters and digits")
    }
}

/// The name of a tree, a group or a template.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Name(String);

/// Why a string is not a valid [`Name`].
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadName(&'static str);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = BadName;

    fn from_str(text: &str) -> Result<Self, BadName> {
        let rule = if !text.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)) {
            "a name has only letters, digits, `-`, `_` and `.`"
        } else if !text.starts_with(char::is_alphanumeric) {
            "a name starts with a letter or a digit"
        } else if text.len() > 100 {
            "a name is at most 100 bytes long"
        } else if text.contains("..") || text.ends_with('.') || text.ends_with(".lock") {
            "git allows no branch that has `..` in it, or ends with `.` or `.lock`"
        } else {
            return Ok(Self(text.into()));
        };
        Err(BadName(rule))
    }
}

macro_rules! text_conversions {
    ($($text:ty),*) => {$(
        impl TryFrom<String> for $text {
            type Error = <Self as FromStr>::Err;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl fmt::Display for $text {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl ToSql for $text {
            fn to_sql(&self, to: Assign<'_>) -> rusqlite::Result<()> {
                self.0.to_sql(to)
            }
        }
    )*};
}

text_conversions!(Id, Name);
