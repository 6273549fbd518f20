//! The few calls of GitHub's and GitLab's REST APIs that a pull request needs.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Forge;
use super::client::Client;
use super::project::Project;
use crate::Result;

/// The requests from one project to another, or to itself.
pub(super) struct Api<'a> {
    client: Client<'a>,
    from: Facts,
    into: Facts,
}

/// What a request says. What is none stays as it is, or gets the forge's default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Wording<'a> {
    pub(super) title: Option<&'a str>,
    pub(super) body: Option<&'a str>,
    pub(super) base: Option<&'a str>,
}

#[derive(Debug)]
pub(super) struct Request {
    pub(super) number: u64,
    pub(super) url: String,
    pub(super) is_open: bool,
    pub(super) commit: String,
}

/// A project, under the name that it has now, which may not be that in the remote's address.
#[derive(Clone, Deserialize)]
struct Facts {
    id: u64,
    #[serde(alias = "path_with_namespace")]
    full_name: String,
    default_branch: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Wire {
    GitHub {
        number: u64,
        html_url: String,
        state: String,
        head: Head,
    },
    GitLab {
        iid: u64,
        web_url: String,
        state: String,
        sha: Option<String>,
        source_project_id: Option<u64>,
    },
}

#[derive(Deserialize)]
struct Head {
    sha: String,
}

impl<'a> Api<'a> {
    pub(super) fn open(client: Client<'a>, from: &Project, into: &Project) -> Result<Self> {
        let facts = |project: &Project| -> Result<Facts> {
            let path = match client.forge {
                Forge::Gh => format!("repos/{}", project.path),
                Forge::Glab => format!("projects/{}", encode(&project.path)),
            };
            client.call("GET", &path, None)
        };
        let target = facts(into)?;
        let from = if from == into { target.clone() } else { facts(from)? };
        Ok(Self { client, from, into: target })
    }

    /// The requests that there have been for `branch`, newest first.
    pub(super) fn requests(&self, branch: &str) -> Result<Vec<Request>> {
        let filter = match self.client.forge {
            Forge::Gh => format!("head={}", encode(&self.label(branch))),
            Forge::Glab => format!("source_branch={}", encode(branch)),
        };
        let path = format!("{}?state=all&per_page=100&{filter}", self.collection(&self.into));
        let mut found: Vec<Wire> = self.client.call("GET", &path, None)?;
        // Anybody's fork may have a branch of that name.
        found.retain(|one| match one {
            Wire::GitHub { .. } => true,
            Wire::GitLab { source_project_id, .. } => *source_project_id == Some(self.from.id),
        });
        Ok(found.into_iter().map(Request::from).collect())
    }

    pub(super) fn create(
        &self,
        branch: &str,
        wording: &Wording<'_>,
        draft: bool,
    ) -> Result<Request> {
        let base = wording.base.or(self.into.default_branch.as_deref());
        let mut fields = self.fields(&Wording { base, ..*wording });
        let project = match self.client.forge {
            Forge::Gh => {
                (fields["head"], fields["draft"]) = (json!(self.label(branch)), json!(draft));
                &self.into
            }
            Forge::Glab => {
                (fields["source_branch"], fields["target_project_id"]) =
                    (json!(branch), json!(self.into.id));
                if draft {
                    fields["title"] =
                        json!(format!("Draft: {}", wording.title.unwrap_or_default()));
                }
                &self.from
            }
        };
        self.client
            .call::<Wire>("POST", &self.collection(project), Some(&fields))
            .map(Request::from)
    }

    pub(super) fn update(&self, request: &Request, wording: &Wording<'_>) -> Result<()> {
        let method = if self.client.forge == Forge::Gh { "PATCH" } else { "PUT" };
        let path = format!("{}/{}", self.collection(&self.into), request.number);
        self.client.call::<IgnoredAny>(method, &path, Some(&self.fields(wording))).map(drop)
    }

    fn collection(&self, project: &Facts) -> String {
        match self.client.forge {
            Forge::Gh => format!("repos/{}/pulls", project.full_name),
            Forge::Glab => format!("projects/{}/merge_requests", project.id),
        }
    }

    /// How GitHub names a branch among those of all forks.
    fn label(&self, branch: &str) -> String {
        format!("{}:{branch}", self.from.full_name.split('/').next().unwrap_or_default())
    }

    fn fields(&self, &Wording { title, body, base }: &Wording<'_>) -> Value {
        let (names, body) = match self.client.forge {
            Forge::Gh => (["title", "body", "base"], body.map(String::from)),
            Forge::Glab => (["title", "description", "target_branch"], body.map(without_actions)),
        };
        let fields = names.into_iter().zip([title, body.as_deref(), base]);
        fields.filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

impl From<Wire> for Request {
    fn from(wire: Wire) -> Self {
        let (number, url, state, commit) = match wire {
            Wire::GitHub { number, html_url, state, head } => (number, html_url, state, head.sha),
            Wire::GitLab { iid, web_url, state, sha, .. } => {
                (iid, web_url, state, sha.unwrap_or_default())
            }
        };
        Self { number, url, is_open: !matches!(&*state, "closed" | "merged"), commit }
    }
}

/// GitLab would carry out a line such as `/merge`, unless it is indented.
fn without_actions(text: &str) -> String {
    let indent = |line: &str| if line.starts_with('/') { format!(" {line}") } else { line.into() };
    text.split_inclusive('\n').map(indent).collect()
}

/// `text` as one part of a URL.
fn encode(text: &str) -> String {
    let spell = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    text.bytes().map(spell).collect()
}
