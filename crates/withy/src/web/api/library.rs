//! What a launch is made of: agents, bases, groups, templates and attachments.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_jobs::{Availability, Code, Error, Group, Result, Template};
use withy_store::Name;
use withy_trees::Expected;

use super::{Api, Call, Nothing};

pub(super) fn add(api: &mut Api) {
    api.get("/agents", "List the agents, and whether each is installed", agents);
    api.get("/bases", "List the refs that a tree can start from", bases);
    api.get("/groups", "List the groups", |call, Nothing {}| call.service.groups());
    api.post("/groups", "Add repositories to a group, which is made if need be", add_to_group);
    api.post(
        "/groups/{name}/remove",
        "Take repositories out of a group, or delete it",
        remove_from_group,
    );
    api.get("/templates", "List the templates", templates);
    api.post("/templates", "Keep a task as a template", add_template);
    api.post("/templates/{name}/remove", "Delete a template", remove_template);
    api.post("/attachments", "Store a file, so that a launch or a message can attach it", upload);
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Repo {
    /// A folder in the repository.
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
struct Joining {
    name: Name,
    /// A folder in each repository.
    #[serde(default)]
    paths: Vec<String>,
    /// Folders below which every repository is taken.
    #[serde(default)]
    scan: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Joined {
    #[serde(flatten)]
    group: Group,
    /// What a scan has left out.
    notes: Vec<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Leaving {
    /// Without any, all leave.
    paths: Vec<String>,
    /// The paths of those that may leave.
    expect: Expected,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewTemplate {
    name: Name,
    text: String,
    /// Replace another text of that name.
    #[serde(default)]
    replace: bool,
    /// The text that may be replaced.
    #[serde(default)]
    expect: Expected,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Deleting {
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

fn agents(call: &Call, _: Nothing) -> Result<Vec<Availability>> {
    call.service.agents()
}

fn bases(call: &Call, Repo { repo }: Repo) -> Result<Bases> {
    let trees = call.service.trees();
    let [local, remote, tags] = trees.bases(&trees.discover(&call.path(&repo))?)?;
    Ok(Bases { local, remote, tags })
}

fn add_to_group(call: &Call, Joining { name, paths, scan }: Joining) -> Result<Joined> {
    let added = call.service.add_to_group(&name, &call.paths(&paths), &call.paths(&scan))?;
    let notes = added.skipped.iter().map(|why| format!("left out: {why}")).collect();
    Ok(Joined { group: added.group, notes })
}

fn remove_from_group(call: &Call, Leaving { paths, expect }: Leaving) -> Result<Group> {
    call.service.remove_from_group(&call.subject, &call.paths(&paths), &expect)
}

fn templates(call: &Call, _: Nothing) -> Result<Vec<Template>> {
    call.service.templates()
}

fn add_template(call: &Call, new: NewTemplate) -> Result<Vec<Template>> {
    call.service.add_template(&new.name, &new.text, new.replace, &new.expect)?;
    call.service.templates()
}

fn remove_template(call: &Call, Deleting { expect }: Deleting) -> Result<Vec<Template>> {
    call.service.remove_template(&call.subject, &expect)?;
    call.service.templates()
}

fn upload(call: &Call, Upload { name, base64 }: Upload) -> Result<Uploaded> {
    let bytes = BASE64_STANDARD.decode(base64);
    let bytes = bytes
        .map_err(|error| Error::usage(Code::Usage, format!("the base64 is wrong: {error}")))?;
    Ok(Uploaded { path: call.service.upload(&name, &bytes)?.display().to_string() })
}
