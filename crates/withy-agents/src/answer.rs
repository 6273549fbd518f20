//! A turn's answer, which may come in several messages.

use std::mem;

use crate::text::{ELLIPSIS, MAX_MESSAGE_BYTES};

/// The finished parts, and the messages since the agent last used a tool.
#[derive(Debug, Default)]
pub(crate) struct Answer {
    finished: String,
    latest: String,
    /// Whether `latest` was only commentary before more tool calls.
    is_commentary: bool,
}

impl Answer {
    pub(crate) fn add(&mut self, message: &str) {
        if mem::take(&mut self.is_commentary) {
            self.latest.clear();
        }
        append(&mut self.latest, message);
    }

    /// Marks the latest messages as commentary, which is the answer only if there is no other.
    pub(crate) fn mark_commentary(&mut self) {
        self.is_commentary = true;
    }

    /// Keeps the latest messages, whatever follows them.
    pub(crate) fn finish_part(&mut self) {
        if !self.is_commentary {
            append(&mut self.finished, &mem::take(&mut self.latest));
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.finished.is_empty() && self.latest.is_empty()
    }

    pub(crate) fn into_text(mut self) -> Option<String> {
        self.finish_part();
        [self.finished, self.latest].into_iter().find(|text| !text.is_empty())
    }
}

/// Appends a paragraph. Over the size limit it drops the beginning, since the end has the
/// conclusion.
fn append(text: &mut String, part: &str) {
    if text.is_empty() {
        text.push_str(part);
    } else if !part.is_empty() {
        let room = MAX_MESSAGE_BYTES.saturating_sub(part.len());
        if text.len() > room {
            text.replace_range(..text.ceil_char_boundary(text.len() - room), ELLIPSIS);
        }
        text.extend(["\n\n", part]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commentary_is_the_answer_only_if_there_is_no_other() {
        let answer = |steps: &str| {
            let mut answer = Answer::default();
            for step in steps.split(' ') {
                match step {
                    "tool" => answer.mark_commentary(),
                    "end" => answer.finish_part(),
                    message => answer.add(message),
                }
            }
            answer.into_text().map(|text| text.replace("\n\n", " "))
        };
        assert_eq!(answer("a tool b c").unwrap(), "b c");
        assert_eq!(answer("a end b tool c end d tool").unwrap(), "a c");
        assert_eq!(answer("a tool b tool end").unwrap(), "b");
        assert_eq!(answer("tool end"), None);
    }

    #[test]
    fn endless_parts_keep_the_last() {
        let mut answer = Answer::default();
        (0..20_000).for_each(|number| answer.add(&format!("é {number}")));
        let text = answer.into_text().unwrap();
        assert!(
            text.len() < MAX_MESSAGE_BYTES + 8
                && text.starts_with(ELLIPSIS)
                && text.ends_with("é 19999")
        );
    }
}
