//! The driver for a plain command.

use withy_agents::{Driver, Event, Exit, Step, Stream, Work};

use crate::fake::driver_for;

fn driver() -> Box<dyn Driver> {
    let mut driver = driver_for(Work::Command { program: "make".into(), args: Vec::new() });
    assert_eq!(driver.start(), [Step::CloseInput]);
    driver
}

fn output(text: &str) -> Event {
    Event::Output { text: text.to_owned() }
}

fn answer_to(printed: &str) -> Option<String> {
    let mut driver = driver();
    for chunk in printed.as_bytes().chunks(1000) {
        driver.read(Stream::Stdout, chunk);
        driver.read(Stream::Stderr, b"noise\n");
    }
    driver.finish(Exit::Code(0)).1.answer
}

#[test]
fn output_comes_by_the_chunk_in_whole_characters() {
    let mut driver = driver();
    assert_eq!(driver.read(Stream::Stdout, b"a\nb\n\xe2\x82"), [Step::Report(output("a\nb\n"))]);
    assert_eq!(driver.read(Stream::Stderr, b"\xff"), [Step::Report(output("\u{fffd}"))]);
    assert_eq!(driver.read(Stream::Stdout, b"\xac"), [Step::Report(output("€"))]);
    assert_eq!(driver.read(Stream::Stdout, b"\xe2"), []);
    assert_eq!(driver.finish(Exit::Code(0)).0, [output("\u{fffd}")]);
}

#[test]
fn the_answer_is_the_end_of_standard_output() {
    assert_eq!(answer_to(" \n"), None);
    assert_eq!(answer_to("\none\ntwo\n").unwrap(), "one\ntwo");
    assert_eq!(answer_to(&"line €€€\n".repeat(9000)).unwrap(), ["line €€€"; 273].join("\n"));
    assert_eq!(answer_to(&"€".repeat(9000)).unwrap(), "€".repeat(1365));
}

#[test]
fn the_exit_status_decides() {
    let failure = |exit| driver().finish(exit).1.failure.map(|failure| failure.message);
    assert_eq!(failure(Exit::Code(0)), None);
    assert_eq!(failure(Exit::Code(2)).unwrap(), "the command exited with code 2");
    assert_eq!(failure(Exit::Signal(9)).unwrap(), "the command was ended by signal 9");
}
