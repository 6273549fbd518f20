//! What an agent asks its user, in the same terms for every protocol.

use serde::Deserialize;

use crate::text::{self, DETAIL, PROSE};

/// One question. Any text answers it, whatever its options.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Question {
    pub text: String,
    pub options: Vec<Choice>,
    /// Whether several options may be chosen.
    pub multiple: bool,
}

/// An answer that the agent suggests.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Choice {
    pub label: String,
    pub description: Option<String>,
}

impl Question {
    /// Cuts its text to a size that is cheap to keep.
    pub(crate) fn shortened(mut self) -> Self {
        text::clip(&mut self.text, PROSE);
        for Choice { label, description } in &mut self.options {
            text::clip(label, DETAIL);
            description.iter_mut().for_each(|description| text::clip(description, DETAIL));
        }
        self
    }
}

/// The questions' texts in one line.
pub(crate) fn headline(questions: &[Question]) -> String {
    questions.iter().map(|question| question.text.as_str()).collect::<Vec<_>>().join(" ")
}
