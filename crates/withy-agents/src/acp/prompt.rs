//! The first prompt of a turn.

use agent_client_protocol_schema::v1::{ContentBlock, ImageContent};
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::Content;
use crate::turn::Task;

pub(super) fn has_images(task: &Task) -> bool {
    task.attachments.iter().any(|file| matches!(file.content, Content::Image { .. }))
}

/// Builds the prompt. Instructions come first, so that no task is taken for a command like
/// `/allow-all`.
///
/// Text is sent as plain blocks, which every agent must accept. Agents join them with no separator.
pub(super) fn blocks(task: &Task) -> Vec<ContentBlock> {
    let instructions = format!("<instructions>\n{}\n</instructions>\n\n", task.instructions);
    let mut blocks = vec![instructions.into(), task.text.as_str().into()];
    blocks.extend(task.attachments.iter().map(|file| match &file.content {
        Content::Text(text) => format!("\n\n{}", file.quote(text)).into(),
        Content::Image { media_type, bytes } => {
            ContentBlock::Image(ImageContent::new(BASE64_STANDARD.encode(bytes), *media_type))
        }
    }));
    blocks
}
