//! Who may ask the dashboard's server, and what asking cannot do.

use std::net::TcpStream;

use serde_json::json;

use crate::world::{World, until};

#[test]
fn it_listens_on_one_loopback_address_and_names_a_taken_port() {
    let world = World::new();
    let dashboard = world.dashboard();
    let port: u16 = dashboard.host.strip_prefix("127.0.0.1:").unwrap().parse().unwrap();
    let sockets = world.sh("cat /proc/net/tcp /proc/net/tcp6 2>/dev/null || true");
    let listening = sockets.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let own = listening.filter(|row| row[3] == "0A" && row[1].ends_with(&format!(":{port:04X}")));
    assert_eq!(own.map(|row| row[1]).collect::<Vec<_>>(), [format!("0100007F:{port:04X}")]);
    world.withy(&format!("ui --no-open --port {port}")).exits(1).says("leave `--port` out");
}

#[test]
fn the_token_is_exchanged_for_a_key_that_no_other_site_can_use() {
    let world = World::new();
    let dashboard = world.dashboard();
    let arrival =
        dashboard.ask(&format!("GET /trees?token={}", dashboard.token), &["Host: HOST"], "");
    assert_eq!(arrival.status, 303);
    let (page, key) = arrival.header("location").unwrap().split_once("#key=").unwrap();
    assert_eq!(page, format!("http://{}/trees", dashboard.host));
    assert_eq!(arrival.header("set-cookie"), None);

    // A navigation needs no key, and learns nothing.
    world.tree("private", "true");
    let navigate = |path: &str| {
        dashboard.ask(&format!("GET {path}"), &["Host: HOST", "Accept: text/html"], "").text(200)
    };
    assert_eq!(navigate("/trees/private"), navigate("/trees/unknown"));
    assert!(!navigate("/trees").contains("private") && !navigate("/").contains(key));

    let cookie = format!("Cookie: key={key}; token={}", dashboard.token);
    let key = format!("Authorization: Bearer {key}");
    let bearer = format!("Authorization: Bearer {}", dashboard.token);
    let by_query = format!("POST /api/v1/gc?token={}", dashboard.token);
    let cases: [(&str, &[&str], u16); 17] = [
        ("GET /", &["Host: HOST", &key], 200),
        ("POST /api/v1/gc", &["Host: HOST", &key, "Origin: http://HOST"], 200),
        ("POST /api/v1/gc", &["Host: HOST", &bearer], 200),
        ("GET /", &["Host: HOST"], 401),
        ("GET /", &["Host: HOST", &cookie], 401),
        ("GET /?token=wrong", &["Host: HOST"], 401),
        ("GET /live", &["Host: HOST"], 401),
        ("GET /api/v1/trees", &["Host: HOST", "Accept: text/html"], 401),
        ("GET /api/v1/events", &["Host: HOST", "Authorization: Bearer "], 401),
        ("GET /assets/../api/v1/trees", &["Host: HOST"], 404),
        (&by_query, &["Host: HOST"], 401),
        ("GET /", &["Host: rebound.example", &key], 403),
        ("GET /", &["Host: rebound.example", "Accept: text/html"], 403),
        ("GET /", &[&bearer], 403),
        ("POST /api/v1/gc", &["Host: HOST", &key, "Origin: null"], 403),
        ("POST /api/v1/gc", &["Host: HOST", &key, "Origin: http://127.0.0.1:1"], 403),
        ("GET /api/v1/trees", &["Host: HOST", &bearer, "Origin: http://site.example"], 403),
    ];
    for (line, headers, status) in cases {
        let answer = dashboard.ask(line, headers, "");
        assert_eq!(answer.status, status, "{line} {headers:?}");
        let policy = answer.header("content-security-policy").unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"));
    }
    world.sh(&format!("! grep -r {} $WITHY_HOME", dashboard.token));
}

#[test]
fn no_get_changes_anything() {
    let world = World::new();
    let convoy = world.convoy("--name fix", "echo new > README.md");
    world.withy("wait fix").ok();
    world.sh_in_tree("fix", "echo more > loose");
    world.await_quiet();
    let dashboard = world.dashboard();
    let state = || {
        let records = world.sh("withy show fix --recorded --json; withy snapshots fix --json");
        (records, world.source_state(), world.sh_in_tree("fix", "git status --short"))
    };
    let before = state();
    let document = dashboard.get("/openapi.json");
    for (path, methods) in document["paths"].as_object().unwrap() {
        let path = path.replace("{name}", "fix").replace("{id}", &convoy);
        let query = if path == "/bases" { "?repo=." } else { "" };
        let status = dashboard.call(&format!("GET /api/v1{path}{query}"), "").status;
        assert_eq!(status, if methods.get("get").is_some() { 200 } else { 405 }, "{path}");
    }
    for part in ["apply/fix", "remove/fix?discard=true", "force/fix", "gc", "doctor", "quit"] {
        let text = dashboard.call(&format!("GET /parts/{part}"), "").text(200);
        assert!(text.starts_with("<h2>"), "{part}: {text}");
    }
    assert_eq!(state(), before);
}

#[test]
fn bad_requests_get_an_error_with_its_code() {
    let world = World::new();
    let dashboard = world.dashboard();
    let bearer = format!("Authorization: Bearer {}", dashboard.token);
    let huge = ["Host: HOST", &bearer, "Content-Length: 16777217"];
    let refusal = dashboard.ask("POST /api/v1/convoys", &huge, "").json(413);
    assert_eq!(refusal["error"]["code"], "too-large");
    assert_eq!(dashboard.call("POST /api/v1/convoys", "{").json(400)["error"]["code"], "usage");
    for (route, body, expected) in [
        ("/convoys", json!({ "task": "a", "command": "b" }), "400 usage"),
        ("/convoys", json!({ "command": "true", "atempts": 2 }), "400 usage"),
        ("/convoys", json!({ "command": "'open" }), "400 usage"),
        ("/convoys", json!({ "command": "true", "check": "a", "check_preset": "b" }), "400 usage"),
        ("/workload", json!({}), "405 wrong-method"),
        ("/trees", json!({ "name": "../out" }), "400 usage"),
        ("/trees/nobody/remove", json!({}), "404 unknown-name"),
        ("/plans/nothing/launch", json!({}), "404 unknown-plan"),
        ("/attachments", json!({ "name": "a", "base64": "!" }), "400 usage"),
        ("/attachments", json!({ "name": "../x.txt", "base64": "aGk=" }), "400 bad-attachment"),
        ("/nowhere", json!({}), "404 unknown-route"),
    ] {
        assert_eq!(dashboard.refuses(route, body), expected, "{route}");
    }
    let page = dashboard.call("GET /trees/%3Cb%3E%FF", "");
    assert!(page.status >= 400);
    assert_eq!(dashboard.get("/trees?all=true"), json!([]));
}

#[test]
fn a_reader_that_stalls_holds_up_neither_a_job_nor_others_nor_the_end() {
    let world = World::with_gates();
    let dashboard = world.dashboard();
    let _stalled =
        ["/live", "/api/v1/events"].map(|path| dashboard.call(&format!("GET {path}"), ""));
    // Each entry holds the task, so these fill the stream's buffers.
    let script = format!("seq 100000 # {}", "x".repeat(100_000));
    let convoy = world.convoy("--attempts 20", &script);
    world.withy(&format!("wait {convoy}")).ok();
    assert_eq!(dashboard.get("/trees").as_array().unwrap().len(), 20);
    dashboard.post("/quit", json!({}));
    until("it has closed its port", || TcpStream::connect(&dashboard.host).is_err());
    dashboard.server.finish().ok();
}

#[test]
fn a_job_cannot_serve_the_dashboard() {
    let world = World::new();
    world.job("sly", "--timeout 60s", "withy ui --no-open").exits(1).says("a job cannot serve");
}
