//! Helpers that advance time, and that pause a command halfway.

use super::process::Started;
use super::{World, until};

impl World {
    /// Makes the periodic chore `name` due.
    pub(crate) fn make_due(&self, name: &str) {
        let database = rusqlite::Connection::open(self.path("home/withy.db")).unwrap();
        let changed = database.execute("UPDATE chores SET began_at = 0 WHERE name = ?", [name]);
        assert_eq!(changed.unwrap(), 1);
    }

    /// Moves the reset time of each usage limit to a moment from now.
    pub(crate) fn shorten_usage_limits(&self) {
        let database = rusqlite::Connection::open(self.path("home/withy.db")).unwrap();
        let changed = database.execute("UPDATE pauses SET until = unixepoch() * 1000 + 2000", []);
        assert_eq!(changed.unwrap(), 1);
    }

    /// The statuses that the feed has for the job `name`, oldest first, with spaces between.
    pub(crate) fn statuses_in_feed(&self, name: &str) -> String {
        let database = rusqlite::Connection::open(self.path("home/withy.db")).unwrap();
        let sql = "SELECT ifnull(group_concat(detail, ' ' ORDER BY seq), '')
                   FROM feed JOIN trees ON id = tree WHERE kind = 'status' AND name = ?";
        database.query_row(sql, [name], |row| row.get(0)).unwrap()
    }

    /// Runs `withy ARGS` up to the crash point `point`, then `meanwhile`, then the rest of it.
    pub(crate) fn interleave(
        &self,
        args: &str,
        point: &str,
        meanwhile: impl FnOnce(),
    ) -> Started<'_> {
        let file = self.path("paused");
        let pause = format!("{point}:{}", file.display());
        let started = self.start_command(self.withy_command(args).env("WITHY_PAUSE", pause));
        until(&format!("it is at {point}"), || file.exists());
        meanwhile();
        std::fs::remove_file(file).unwrap();
        started
    }
}
