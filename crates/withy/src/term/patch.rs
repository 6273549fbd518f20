//! Renders a patch for reading: coloured, paged, and with control characters escaped.

use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};

use anstream::{AutoStream, ColorChoice};
use withy_jobs::Result;
use withy_os::Environment;
use withy_trees::{Diff, IoContext};

use super::{ACCENT, BAD, BOLD, GOOD, PLAIN, is_control, written};

/// Shows `diff` on the terminal, through `pager` if there is one.
pub(crate) fn show(diff: &Diff, pager: Option<String>, environment: &Environment) -> Result<()> {
    let mut plain = tempfile::tempfile().cannot("create a temporary file")?;
    diff.write_patch(false, &mut plain)?;
    if plain.stream_position().cannot("read the patch")? == 0 {
        return Ok(());
    }
    plain.rewind().cannot("read the patch")?;
    let Some(pager) = pager else { return written(decorate(plain, io::stdout().lock())) };

    let mut page = tempfile::tempfile().cannot("create a temporary file")?;
    decorate(plain, &page).and_then(|()| page.rewind()).cannot("prepare the patch")?;
    // Run it as git does: through the shell, and so that a short patch stays on the screen.
    let mut environment = environment.clone();
    environment.set_default("LESS", "FRX");
    let mut command = environment.command(environment.shell());
    command.args(["-c", &pager]).stdin(page.try_clone().cannot("prepare the patch")?);
    if withy_os::run_in_foreground(command).cannot("run the pager")?.shell_code() == 127 {
        // The shell did not find the pager.
        return written(io::copy(&mut page, &mut io::stdout()).map(drop));
    }
    Ok(())
}

fn decorate(patch: impl io::Read, sink: impl Write) -> io::Result<()> {
    let has_color = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
    let mut sink = BufWriter::new(sink);
    let mut in_hunk = false;
    for line in BufReader::new(patch).split(b'\n') {
        let line = line?;
        in_hunk = line.starts_with(b"@@") || (in_hunk && !line.starts_with(b"diff "));
        let style = match line.first() {
            _ if !has_color => PLAIN,
            _ if !in_hunk => BOLD,
            Some(b'@') => ACCENT,
            Some(b'+') => GOOD,
            Some(b'-') => BAD,
            _ => PLAIN,
        };
        write!(sink, "{style}")?;
        // A reviewer needs to see control characters, so they are escaped instead of dropped.
        for c in String::from_utf8_lossy(&line).chars() {
            if is_control(c) {
                write!(sink, "{}", c.escape_default())
            } else {
                write!(sink, "{c}")
            }?;
        }
        writeln!(sink, "{style:#}")?;
    }
    sink.flush()
}
