//! Setting and unsetting one key of a config file, leaving the rest of the file untouched.
//!
//! A new value is validated like any config. A file that is already invalid can still be edited, so
//! that it can be fixed key by key.

use std::path::PathBuf;

use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, Value};
use withy_os::Sharing;
use withy_trees::{Code, Error, Home, Result};

use super::explain::{dotted, key_hint, parts, repository_path};
use super::rewrite::rewrite;
use super::tables::RepositoryConfig;
use super::{Config, Document, Problem};
use crate::model::Caller;

/// Which config file to edit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    User,
    Repository,
}

/// The result of editing a config file.
#[derive(Debug)]
#[non_exhaustive]
pub struct Edited {
    pub file: PathBuf,
    pub is_changed: bool,
    /// A mistake that the file had before the edit, and still has.
    pub remaining: Option<Error>,
}

impl Scope {
    pub fn file(self, caller: &Caller) -> Result<PathBuf> {
        match self {
            Self::User => Ok(caller.config_file.clone()),
            Self::Repository => repository_path(caller),
        }
    }

    /// Sets `key`. One word is read as a TOML value, a string or a list of one item, whichever the
    /// key accepts. Several words are a list.
    pub(crate) fn set(self, caller: &Caller, key: &str, words: &[String]) -> Result<Edited> {
        let parts = parts(key)?;
        self.edit(caller, |old| {
            let was_valid = self.validate(old, caller).is_ok();
            let mut problems = Vec::new();
            for value in candidate_values(words) {
                let new = old.with_text(assign(old, &parts, &value)?);
                // In a file that has other mistakes, only the new key is judged.
                let alone = old.with_text(section(&parts, &value));
                match self.validate(&new, caller) {
                    Ok(()) => return Ok(new.text),
                    Err(problem) if was_valid => problems.push(problem),
                    Err(_) => match self.validate(&alone, caller) {
                        Ok(()) => return Ok(new.text),
                        Err(problem) => problems.push(problem),
                    },
                }
            }
            // The candidate of the right type has the most useful error. No line is given,
            // because the new text was never written.
            let error = match problems.into_iter().min_by_key(|problem| problem.is_wrong_type) {
                Some(problem) => problem.error,
                None => Error::usage(Code::Usage, "no value was given"),
            };
            Err(error.during(format_args!("`{key}` was not set")))
        })
    }

    /// Removes `key`, which may be a whole table.
    pub(crate) fn unset(self, caller: &Caller, key: &str) -> Result<Edited> {
        let parts = parts(key)?;
        self.edit(caller, |old| {
            let new = old.with_text(remove(old, &parts)?);
            match (self.validate(old, caller), self.validate(&new, caller)) {
                (Ok(()), Err(problem)) => {
                    Err(problem.error.during(format_args!("`{key}` was not unset")))
                }
                _ => Ok(new.text),
            }
        })
    }

    #[tracing::instrument(level = "debug", skip_all, fields(scope = ?self))]
    fn edit(
        self,
        caller: &Caller,
        change: impl Fn(&Document<'_>) -> Result<String>,
    ) -> Result<Edited> {
        let file = self.file(caller)?;
        let _lock = Home::open(&caller.home)?.lock("config", Sharing::Exclusive, &caller.cancel)?;
        let old = Document::read(&file)?;
        let new = old.with_text(change(&old)?);
        let is_changed = new.text != old.text;
        if is_changed {
            rewrite(
                &file,
                &with_line_endings_of(&withy_os::file::read(&file).unwrap_or_default(), &new.text),
            )?;
        }
        let remaining = self.validate(&new, caller).err().map(|problem| new.locate(problem));
        Ok(Edited { file, is_changed, remaining })
    }

    fn validate(self, document: &Document<'_>, caller: &Caller) -> Result<(), Problem> {
        match self {
            Self::User => Config::validate(document, &caller.environment).map(drop),
            Self::Repository => RepositoryConfig::validate(document).map(drop),
        }
    }
}

impl Document<'_> {
    fn with_text(&self, text: String) -> Self {
        Self { path: self.path, text }
    }
}

/// Returns the values that `words` could mean, the most literal first.
fn candidate_values(words: &[String]) -> Vec<Value> {
    let list = Value::Array(words.iter().collect::<Array>());
    let [word] = words else { return vec![list] };
    let literal = word.parse::<Value>().ok().filter(|value| !value.is_str());
    match literal {
        // An invalid list must not be accepted as the single item of another list.
        Some(literal) if literal.is_array() => vec![literal, word.into()],
        literal => literal.into_iter().chain([word.into(), list]).collect(),
    }
}

/// Returns the text of a file that sets only this key.
fn section(parts: &[String], value: &Value) -> String {
    match parts.split_at(parts.len().saturating_sub(1)) {
        ([], key) => format!("{} = {value}\n", dotted(key)),
        (table, key) => format!("[{}]\n{} = {value}\n", dotted(table), dotted(key)),
    }
}

fn assign(old: &Document<'_>, parts: &[String], value: &Value) -> Result<String> {
    let mut document = old.syntax()?.into_mut();
    let not_a_key = || {
        Error::usage(Code::UnknownKey, format!("`{}` cannot be given a value", dotted(parts)))
            .hint(key_hint())
    };
    let (last, parents) =
        parts.split_last().filter(|(_, parents)| !parents.is_empty()).ok_or_else(not_a_key)?;
    if parents.iter().try_fold(document.as_item(), |item, name| item.get(name)).is_none() {
        // Appended as text, so that a comment at the end of the file stays above the new table.
        let gap = if old.text.trim().is_empty() { "" } else { "\n\n" };
        let longer = format!("{}{gap}{}", old.text.trim_end(), section(parts, value));
        if longer.parse::<DocumentMut>().is_ok() {
            return Ok(longer);
        }
    }
    let mut item = document.as_item_mut();
    for name in parents {
        let inner = if item.is_table() { Table::new().into() } else { InlineTable::new().into() };
        item = item.as_table_like_mut().ok_or_else(not_a_key)?.entry(name).or_insert(inner);
    }
    let table = item.as_table_like_mut().ok_or_else(not_a_key)?;
    match table.get_mut(last) {
        Some(Item::Value(present)) => {
            let comments = present.decor().clone();
            *present = value.clone();
            *present.decor_mut() = comments;
        }
        _ => _ = table.insert(last, Item::Value(value.clone())),
    }
    Ok(document.to_string())
}

fn remove(old: &Document<'_>, parts: &[String]) -> Result<String> {
    let syntax = old.syntax()?;
    let Some((last, parents)) = parts.split_last() else { return Ok(old.text.clone()) };
    let parent = parents.iter().try_fold(syntax.as_item(), |item, name| item.get(name));
    let Some(item) = parent.and_then(|parent| parent.get(last)) else {
        return Ok(old.text.clone());
    };
    // Removed as text, because `toml_edit` would remove the comments around the key too.
    if let Some(span) = item.span()
        && item.is_value()
        && parent.is_some_and(Item::is_table)
    {
        let start = old.text[..span.start].rfind('\n').map_or(0, |end| end + 1);
        let rest = old.text[span.end..].trim_start_matches([' ', '\t']);
        return Ok([&old.text[..start], rest.strip_prefix('\n').unwrap_or(rest)].concat());
    }
    let mut document = syntax.into_mut();
    let parent = parents.iter().try_fold(document.as_item_mut(), |item, name| item.get_mut(name));
    parent.and_then(Item::as_table_like_mut).and_then(|table| table.remove(last));
    Ok(document.to_string())
}

/// Returns `text` with the line endings and byte order mark of `original`.
fn with_line_endings_of(original: &[u8], text: &str) -> String {
    let mark = if original.starts_with(b"\xef\xbb\xbf") { "\u{feff}" } else { "" };
    let end = if original.windows(2).any(|pair| pair == b"\r\n") { "\r\n" } else { "\n" };
    format!("{mark}{}", text.replace('\n', end))
}
