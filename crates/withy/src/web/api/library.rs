//! The routes for the inputs of a launch: agents, bases, groups, templates and attachments.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_jobs::{Availability, Code, Error, Group, Result, Template};
use withy_store::Name;
use withy_trees::Expected;

use super::{Api, Call, NoInput};

pub(super) fn add(api: &mut Api) {
    api.get("/agents", "List the agents, and whether each is installed", agents);
    api.get("/bases", "List the refs that a tree can start from", bases);
    api.get("/groups", "List the groups", |call, NoInput {}| call.service.groups());
    api.post("/groups", "Add repositories to a group, creating it if needed", add_to_group);
    api.post(
        "/groups/{name}/remove",
        "Remove repositories from a group, or delete it",
        remove_from_group,
    );
    api.get("/templates", "List the templates", templates);
    api.post("/templates", "Save a task as a template", add_template);
    api.post("/templates/{name}/remove", "Delete a template", remove_template);
    api.post("/attachments", "Store a file, so that a launch or a message can attach it", upload);
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Repo {
    /// A directory in the repository.
    repo: String,
}

#[derive(Serialize, JsonSchema)]
struct Bases {
    local: Vec<String>,
    remote: Vec<String>,
    tags: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AddToGroupBody {
    name: Name,
    /// A directory in each repository.
    #[serde(default)]
    paths: Vec<String>,
    /// Directories below which every repository is added.
    #[serde(default)]
    scan: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Joined {
    #[serde(flatten)]
    group: Group,
    /// What the scan skipped.
    notes: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct RemoveFromGroupBody {
    /// The repositories to remove; by default all.
    paths: Vec<String>,
    /// The paths of the repositories that may be removed.
    expect: Expected,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewTemplate {
    name: Name,
    text: String,
    /// Replace an existing template of that name.
    #[serde(default)]
    replace: bool,
    /// The text that may be replaced.
    #[serde(default)]
    expect: Expected,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct RemoveTemplateBody {
    /// The text that may be deleted.
    expect: Expected,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Upload {
    name: String,
    /// Text or an image, of at most 10 MiB.
    base64: String,
}

#[derive(Serialize, JsonSchema)]
struct Uploaded {
    path: String,
}

fn agents(call: &Call, _: NoInput) -> Result<Vec<Availability>> {
    call.service.agents()
}

fn bases(call: &Call, Repo { repo }: Repo) -> Result<Bases> {
    let [local, remote, tags] = call.service.bases(&call.path(&repo))?;
    Ok(Bases { local, remote, tags })
}

fn add_to_group(
    call: &Call,
    AddToGroupBody { name, paths, scan }: AddToGroupBody,
) -> Result<Joined> {
    let added = call.service.add_to_group(&name, &call.paths(&paths), &call.paths(&scan))?;
    let notes = added.skipped.iter().map(|why| format!("left out: {why}")).collect();
    Ok(Joined { group: added.group, notes })
}

fn remove_from_group(
    call: &Call,
    RemoveFromGroupBody { paths, expect }: RemoveFromGroupBody,
) -> Result<Group> {
    call.service.remove_from_group(&call.subject, &call.paths(&paths), &expect)
}

fn templates(call: &Call, _: NoInput) -> Result<Vec<Template>> {
    call.service.templates()
}

fn add_template(call: &Call, new: NewTemplate) -> Result<Vec<Template>> {
    call.service.add_template(&new.name, &new.text, new.replace, &new.expect)?;
    call.service.templates()
}

fn remove_template(
    call: &Call,
    RemoveTemplateBody { expect }: RemoveTemplateBody,
) -> Result<Vec<Template>> {
    call.service.remove_template(&call.subject, &expect)?;
    call.service.templates()
}

fn upload(call: &Call, Upload { name, base64 }: Upload) -> Result<Uploaded> {
    let bytes = BASE64_STANDARD.decode(base64);
    let bytes = bytes
        .map_err(|error| Error::usage(Code::Usage, format!("the base64 is wrong: {error}")))?;
    Ok(Uploaded { path: call.service.upload(&name, &bytes)?.display().to_string() })
}
