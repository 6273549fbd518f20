//! A package registry on loopback that serves the files of a directory.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::{fs, thread};

/// Serves `root` for as long as the tests run, and returns its URL.
pub(super) fn serve(root: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let root = root.clone();
            thread::spawn(move || answer(&root, &stream));
        }
    });
    url
}

fn answer(root: &Path, mut stream: &TcpStream) -> io::Result<()> {
    let lines = BufReader::new(stream).lines().map_while(Result::ok);
    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
    let target = head.split(' ').nth(1).unwrap_or_default();
    let mut path = root.join(target.trim_start_matches('/'));
    let mut kind = "application/octet-stream";
    if path.is_dir() {
        path.push("index.html");
        kind = "text/html";
    }
    let (status, body) = fs::read(path).map_or(("404 Not Found", Vec::new()), |it| ("200 OK", it));
    write!(
        stream,
        "HTTP/1.1 {status}\r\nContent-Type: {kind}\r\nContent-Length: {}\r\n\
         ETag: \"1\"\r\nConnection: close\r\n\r\n",
        body.len()
    )?;
    if head.starts_with("HEAD") { Ok(()) } else { stream.write_all(&body) }
}
