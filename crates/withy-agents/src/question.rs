//! What an agent asks its user, in the same terms for every protocol.

use serde::Deserialize;

use crate::text::{self, MAX_DETAIL_BYTES, MAX_MESSAGE_BYTES};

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
    /// Truncates the question's text to a size that is cheap to store.
    pub(crate) fn truncated(mut self) -> Self {
        text::truncate(&mut self.text, MAX_MESSAGE_BYTES);
        for Choice { label, description } in &mut self.options {
            text::truncate(label, MAX_DETAIL_BYTES);
            description
                .iter_mut()
                .for_each(|description| text::truncate(description, MAX_DETAIL_BYTES));
        }
        self
    }
}

/// Joins the questions' texts into one line.
pub(crate) fn headline(questions: &[Question]) -> String {
    questions.iter().map(|question| question.text.as_str()).collect::<Vec<_>>().join(" ")
}
