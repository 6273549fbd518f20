//! A mock, on loopback, of the parts of GitHub's and GitLab's REST APIs that `pr` uses.
//!
//! It is the proxy for all that `gh` and `glab` send, and forwards nothing. Its projects are the
//! bare repositories in the world's directory `forge`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use super::World;

/// The pull requests of all projects, each with the fields that it was given.
pub(crate) struct Forge(pub(crate) Arc<Mutex<Vec<Value>>>);

impl World {
    pub(crate) fn start_forge(&mut self) -> Forge {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = format!("http://{}", listener.local_addr().unwrap());
        let environment = [
            ("HTTP_PROXY", &*proxy),
            ("HTTPS_PROXY", &proxy),
            ("GH_TOKEN", "token"),
            ("GH_ENTERPRISE_TOKEN", "token"),
            ("GH_NO_UPDATE_NOTIFIER", "1"),
            ("GITLAB_TOKEN", "token"),
            ("GLAB_CHECK_UPDATE", "false"),
            ("GLAB_SEND_TELEMETRY", "false"),
        ];
        self.environment.extend(environment.map(|(name, value)| (name.into(), value.into())));
        let glab = "check_update: false\ntelemetry: false\nhosts:\n  gitlab.localhost:\n    api_protocol: http\n";
        self.write("user/.config/glab-cli/config.yml", glab);
        self.sh_in("user", "chmod 600 .config/glab-cli/config.yml; for host in github gitlab; do
                 git config --global --add url.$WORLD/forge/.insteadOf http://$host.localhost/; done");

        let (requests, root) = (Arc::new(Mutex::new(Vec::new())), self.path("forge"));
        let forge = Forge(Arc::clone(&requests));
        thread::spawn(move || {
            listener.incoming().for_each(|stream| serve(&stream.unwrap(), &root, &requests));
        });
        forge
    }

    /// Sets the project `acme/DIRECTORY` on `host` as the origin of the repository in `directory`.
    pub(crate) fn publish(&self, directory: &str, host: &str) {
        let script = format!(
            "git init -q --bare $WORLD/forge/acme/{directory}
             git remote add origin http://{host}.localhost/acme/{directory}; git push -q origin HEAD"
        );
        self.sh_in(directory, &script);
    }
}

impl Forge {
    pub(crate) fn requests(&self) -> Vec<Value> {
        self.0.lock().unwrap().clone()
    }
}

fn serve(mut stream: &TcpStream, root: &Path, requests: &Mutex<Vec<Value>>) {
    let mut reader = BufReader::new(stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
    let mut body = Vec::new();
    if header("Transfer-Encoding: ").is_some() {
        while let size @ 1.. = chunk_size(&mut reader) {
            reader.by_ref().take(size).read_to_end(&mut body).unwrap();
            reader.read_line(&mut String::new()).unwrap();
        }
        reader.read_line(&mut String::new()).unwrap();
    } else if let Some(length) = header("Content-Length: ") {
        reader.take(length.parse().unwrap()).read_to_end(&mut body).unwrap();
    }
    let words: Vec<_> = head[0].split(' ').collect();
    let fields = serde_json::from_slice(&body).unwrap_or_default();
    let answer = answer(root, &mut requests.lock().unwrap(), words[0], words[1], &fields);
    let (status, answer) =
        answer.map_or((404, json!({ "message": "Not Found" })), |json| (200, json));
    let answer = answer.to_string();
    let head = format!("Content-Type: application/json\r\nContent-Length: {}", answer.len());
    write!(stream, "HTTP/1.1 {status} -\r\n{head}\r\nConnection: close\r\n\r\n{answer}").unwrap();
}

fn chunk_size(reader: &mut impl BufRead) -> u64 {
    u64::from_str_radix(&reader.lines().next().unwrap().unwrap(), 16).unwrap()
}

/// Unlike a real forge it would make a duplicate, so that a test sees any attempt at one.
fn answer(
    root: &Path,
    requests: &mut Vec<Value>,
    method: &str,
    url: &str,
    fields: &Value,
) -> Option<Value> {
    // GitLab's only project is `app`, with the id 1.
    let url =
        url.replace("%2F", "/").replace("%3A", ":").replace("/projects/1/", "/projects/acme/app/");
    let prefixes = [
        "http://api.github.localhost/repos/acme/",
        "http://gitlab.localhost/api/v4/projects/acme/",
    ];
    let url = prefixes.iter().find_map(|prefix| url.strip_prefix(prefix))?;
    let (path, query) = url.split_once('?').unwrap_or((url, ""));
    let path: Vec<_> = path.split('/').collect();
    let (project, name) =
        (Some(root.join("acme").join(path[0])).filter(|dir| dir.exists())?, path[0]);
    match (method, &path[1..]) {
        ("GET", []) => {
            Some(json!({ "id": 1, "full_name": format!("acme/{name}"), "default_branch": "main" }))
        }
        ("GET", [_]) => {
            let asked =
                |request: &&Value| request["project"] == name && query.ends_with(branch(request));
            Some(requests.iter().filter(asked).map(|request| wire(&project, request)).collect())
        }
        ("POST", [_]) => {
            let mut request = fields.clone();
            (request["project"], request["number"]) = (json!(name), json!(requests.len() + 1));
            request["state"] = json!("open");
            requests.push(request.clone());
            Some(wire(&project, &request))
        }
        ("PATCH" | "PUT", [_, number]) => {
            let request = requests.get_mut(number.parse::<usize>().ok()? - 1)?;
            request.as_object_mut()?.extend(fields.as_object()?.clone());
            Some(wire(&project, request))
        }
        _ => None,
    }
}

fn branch(request: &Value) -> &str {
    let head = request["head"].as_str().and_then(|label| label.strip_prefix("acme:"));
    head.or(request["source_branch"].as_str()).unwrap()
}

fn wire(project: &Path, request: &Value) -> Value {
    let mut git = Command::new("git");
    let output = git.arg("--git-dir").arg(project).args(["rev-parse", branch(request)]).output();
    let tip = String::from_utf8(output.unwrap().stdout).unwrap();
    let sha = request["sha"].as_str().unwrap_or(tip.trim());
    let (number, state) = (&request["number"], &request["state"]);
    let url = format!("http://forge.localhost/{number}");
    match request.get("head") {
        Some(_) => {
            json!({ "number": number, "html_url": url, "state": state, "head": { "sha": sha } })
        }
        None => {
            json!({ "iid": number, "web_url": url, "state": state, "sha": sha, "source_project_id": 1 })
        }
    }
}
