//! Saved task texts.

use schemars::JsonSchema;
use serde::Serialize;
use withy_store::{Name, Store};
use withy_trees::{Code, Error, Expected, Flag, Result, Verb, hint};

use crate::context::Context;
use crate::model::validate_text;
use crate::state::authority::require_user;

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Template {
    pub name: Name,
    pub text: String,
}

/// The text of the template `name`.
pub(crate) fn template(store: &Store, name: &str) -> Result<String> {
    store.template(name)?.ok_or_else(|| {
        Error::usage(Code::UnknownTemplate, format!("there is no template called `{name}`"))
            .hint(hint![Verb::Template.on("ls"), " lists them"])
    })
}

pub(crate) fn templates(store: &Store) -> Result<Vec<Template>> {
    let templates = store.templates()?.into_iter();
    Ok(templates.map(|(name, text)| Template { name, text }).collect())
}

/// Saves `text` as `name`. Another text of that name is overwritten only with `replace`, and
/// only if it is `expected`.
pub(crate) fn add_template(
    cx: &Context,
    name: &Name,
    text: &str,
    replace: bool,
    expected: &Expected,
) -> Result<()> {
    require_user(cx, "edit a template")?;
    validate_text(text, "task")?;
    let store = cx.store();
    store.transaction(|| match store.template(name.as_str())? {
        Some(old) if old != text && !replace => {
            Err(Error::refused(Code::NameTaken, format!("the template {name} has another text"))
                .hint(hint!["add ", Flag::Replace, ", or choose another name"]))
        }
        old => {
            expected.require("the template", old.as_deref())?;
            Ok(store.set_template(name, text)?)
        }
    })
}

/// Deletes a template whose text is `expected`, and returns the text.
pub(crate) fn remove_template(cx: &Context, name: &str, expected: &Expected) -> Result<String> {
    require_user(cx, "edit a template")?;
    let store = cx.store();
    store.transaction(|| {
        let text = template(cx.store(), name)?;
        expected.require("the template", [text.as_str()])?;
        store.remove_template(name)?;
        Ok(text)
    })
}
