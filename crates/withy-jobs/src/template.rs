//! Saved task texts.

use schemars::JsonSchema;
use serde::Serialize;
use withy_store::Name;
use withy_trees::Expected;

use crate::launch::validate_text;
use crate::{Code, Error, Flag, Result, Service, Verb, hint};

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Template {
    pub name: Name,
    pub text: String,
}

impl Service {
    /// The text of the template `name`.
    pub fn template(&self, name: &str) -> Result<String> {
        self.trees.store().template(name)?.ok_or_else(|| {
            Error::usage(Code::UnknownTemplate, format!("there is no template called `{name}`"))
                .hint(hint![Verb::Template.on("ls"), " lists them"])
        })
    }

    pub fn templates(&self) -> Result<Vec<Template>> {
        let templates = self.trees.store().templates()?.into_iter();
        Ok(templates.map(|(name, text)| Template { name, text }).collect())
    }

    /// Saves `text` as `name`. Another text of that name is overwritten only with `replace`, and
    /// only if it is `expected`.
    pub fn add_template(
        &self,
        name: &Name,
        text: &str,
        replace: bool,
        expected: &Expected,
    ) -> Result<()> {
        self.require_user("edit a template")?;
        validate_text(text, "task")?;
        let store = self.trees.store();
        store.transaction(|| match store.template(name.as_str())? {
            Some(old) if old != text && !replace => Err(Error::refused(
                Code::NameTaken,
                format!("the template {name} has another text"),
            )
            .hint(hint!["add ", Flag::Replace, ", or choose another name"])),
            old => {
                expected.require("the template", old.as_deref())?;
                Ok(store.set_template(name, text)?)
            }
        })
    }

    /// Deletes a template whose text is `expected`, and returns the text.
    pub fn remove_template(&self, name: &str, expected: &Expected) -> Result<String> {
        self.require_user("edit a template")?;
        let store = self.trees.store();
        store.transaction(|| {
            let text = self.template(name)?;
            expected.require("the template", [text.as_str()])?;
            store.remove_template(name)?;
            Ok(text)
        })
    }
}
