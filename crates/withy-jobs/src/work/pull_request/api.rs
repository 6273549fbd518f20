//! The few calls of GitHub's and GitLab's REST APIs that a pull request needs.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use withy_trees::Result;

use super::Forge;
use super::client::Client;
use super::project::Project;

/// The pull requests from one project to another, or to itself.
pub(super) struct Api<'a> {
    client: Client<'a>,
    from: ProjectInfo,
    into: ProjectInfo,
}

/// The fields of a pull request. `None` keeps the present value, or takes the forge's default.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct RequestFields<'a> {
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

/// A project with its current name, which may differ from the one in the remote's URL.
#[derive(Clone, Deserialize)]
struct ProjectInfo {
    id: u64,
    #[serde(alias = "path_with_namespace")]
    full_name: String,
    default_branch: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum RawRequest {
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
        let project_info = |project: &Project| -> Result<ProjectInfo> {
            let path = match client.forge {
                Forge::Gh => format!("repos/{}", project.path),
                Forge::Glab => format!("projects/{}", encode(&project.path)),
            };
            client.call("GET", &path, None)
        };
        let target = project_info(into)?;
        let from = if from == into { target.clone() } else { project_info(from)? };
        Ok(Self { client, from, into: target })
    }

    /// Returns the open and closed pull requests for `branch`, newest first.
    pub(super) fn requests(&self, branch: &str) -> Result<Vec<Request>> {
        let filter = match self.client.forge {
            Forge::Gh => format!("head={}", encode(&self.label(branch))),
            Forge::Glab => format!("source_branch={}", encode(branch)),
        };
        let path = format!("{}?state=all&per_page=100&{filter}", self.collection(&self.into));
        let mut found: Vec<RawRequest> = self.client.call("GET", &path, None)?;
        // Anybody's fork may have a branch of that name.
        found.retain(|one| match one {
            RawRequest::GitHub { .. } => true,
            RawRequest::GitLab { source_project_id, .. } => {
                *source_project_id == Some(self.from.id)
            }
        });
        Ok(found.into_iter().map(Request::from).collect())
    }

    pub(super) fn create(
        &self,
        branch: &str,
        request_fields: &RequestFields<'_>,
        draft: bool,
    ) -> Result<Request> {
        let base = request_fields.base.or(self.into.default_branch.as_deref());
        let mut fields = self.fields(&RequestFields { base, ..*request_fields });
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
                        json!(format!("Draft: {}", request_fields.title.unwrap_or_default()));
                }
                &self.from
            }
        };
        self.client
            .call::<RawRequest>("POST", &self.collection(project), Some(&fields))
            .map(Request::from)
    }

    pub(super) fn update(
        &self,
        request: &Request,
        request_fields: &RequestFields<'_>,
    ) -> Result<()> {
        let method = if self.client.forge == Forge::Gh { "PATCH" } else { "PUT" };
        let path = format!("{}/{}", self.collection(&self.into), request.number);
        self.client.call::<IgnoredAny>(method, &path, Some(&self.fields(request_fields))).map(drop)
    }

    fn collection(&self, project: &ProjectInfo) -> String {
        match self.client.forge {
            Forge::Gh => format!("repos/{}/pulls", project.full_name),
            Forge::Glab => format!("projects/{}/merge_requests", project.id),
        }
    }

    /// Returns `owner:branch`, which is how GitHub tells the branches of forks apart.
    fn label(&self, branch: &str) -> String {
        format!("{}:{branch}", self.from.full_name.split('/').next().unwrap_or_default())
    }

    fn fields(&self, &RequestFields { title, body, base }: &RequestFields<'_>) -> Value {
        let (names, body) = match self.client.forge {
            Forge::Gh => (["title", "body", "base"], body.map(String::from)),
            Forge::Glab => {
                (["title", "description", "target_branch"], body.map(escape_quick_actions))
            }
        };
        let fields = names.into_iter().zip([title, body.as_deref(), base]);
        fields.filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

impl From<RawRequest> for Request {
    fn from(raw: RawRequest) -> Self {
        let (number, url, state, commit) = match raw {
            RawRequest::GitHub { number, html_url, state, head } => {
                (number, html_url, state, head.sha)
            }
            RawRequest::GitLab { iid, web_url, state, sha, .. } => {
                (iid, web_url, state, sha.unwrap_or_default())
            }
        };
        Self { number, url, is_open: !matches!(&*state, "closed" | "merged"), commit }
    }
}

/// Indents lines such as `/merge`, which GitLab would otherwise run as quick actions.
fn escape_quick_actions(text: &str) -> String {
    let indent = |line: &str| if line.starts_with('/') { format!(" {line}") } else { line.into() };
    text.split_inclusive('\n').map(indent).collect()
}

/// Percent-encodes `text` as one component of a URL.
fn encode(text: &str) -> String {
    let encode_byte = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    text.bytes().map(encode_byte).collect()
}
