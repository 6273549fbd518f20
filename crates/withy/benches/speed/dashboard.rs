//! The dashboard with a long history, a huge log and a huge diff.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::Value;

use crate::bench::{Bench, SCRATCH_DIR, Samples, verdict};
use crate::job::{EDIT, small_repository};

const ON_RECORD: usize = 5000;
/// How many jobs run. The others are stopped while they are queued.
const FINISHED: usize = 200;
const REQUESTS: usize = 41;
const KIT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/browser");
const PAGES: [&str; 7] = [
    "/",
    "/?q=edit+source",
    "/?show=done&page=3",
    "/trees",
    "/launch",
    "/approvals",
    "/trees/first",
];

pub(crate) fn run() {
    let bench = Bench::new_in(SCRATCH_DIR);
    let source = small_repository(&bench, "source");
    let run = |options: &[&str], command: &[&str]| {
        bench.run(&source, &[&["withy", "run", "--json"], options, &["--"], command].concat())
    };
    let convoy_of = |entries: String| {
        let entries: Value = serde_json::from_str(&entries).unwrap();
        entries[0]["job"]["convoy"].as_str().unwrap().to_owned()
    };
    let first = convoy_of(run(&["--name", "first"], &EDIT));
    let mut server = bench.command(&source, &["withy", "ui", "--no-open"]);
    let mut server = server.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let address = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let time_pages = |convoy: &str| {
        bench.await_quiet();
        let convoy = format!("/convoys/{convoy}");
        PAGES.into_iter().chain([&*convoy]).map(|page| time(&address, page)).collect::<Vec<_>>()
    };

    let few = time_pages(&first);
    let task = format!("sleep 600 # edit {}", "word ".repeat(200));
    for _ in 0..(ON_RECORD - FINISHED) / 100 {
        run(&["-d", "--attempts", "100", "--limit", "1"], &["sh", "-c", &task]);
    }
    bench.run(&source, &["withy", "stop", "--all"]);
    run(&["--attempts", &(FINISHED / 2).to_string()], &EDIT);
    let many = time_pages(&convoy_of(run(&["--attempts", &(FINISHED / 2).to_string()], &EDIT)));
    println!(
        "Pages with {ON_RECORD} jobs on record, beside the same with one; median of {REQUESTS}"
    );
    for ((page, many), few) in PAGES.iter().chain(&["a convoy of 100"]).zip(&many).zip(&few) {
        many.report(page, few);
    }
    verdict("each under 50 ms", many.iter().all(|page| page.median() < 50.0));

    run(
        &["--name", "loud"],
        &["sh", "-c", "yes a line of output, of a usual length | head -c 100000000"],
    );
    run(
        &["--name", "wide"],
        &[
            "sh",
            "-c",
            "for n in $(seq 5000); do seq 20 | sed 's/.*/let x& = \"&\";/' > f$n.rs; done",
        ],
    );
    bench.await_quiet();
    bench.run(&source, &[&format!("{KIT}/install")]);
    let mut browser = bench.command(&source, &["node", &format!("{KIT}/speed.js")]);
    let status =
        browser.env("DASHBOARD", &address).env("WITHY", env!("CARGO_BIN_EXE_withy")).status();
    server.kill().unwrap();
    server.wait().unwrap();
    bench.await_quiet();
    assert!(status.unwrap().success());
}

fn time(address: &str, page: &str) -> Samples {
    let (host, token) = address.trim_start_matches("http://").split_once("/?token=").unwrap();
    let request =
        format!("GET {page} HTTP/1.0\r\nHost: {host}\r\nAuthorization: Bearer {token}\r\n\r\n");
    let mut times = Samples::default();
    for _ in 0..REQUESTS {
        let mut answer = String::new();
        times.time(|| {
            let mut stream = TcpStream::connect(host).unwrap();
            stream.write_all(request.as_bytes()).unwrap();
            stream.read_to_string(&mut answer).unwrap();
        });
        assert!(answer.starts_with("HTTP/1.0 200"), "{page}: {answer}");
    }
    times
}
