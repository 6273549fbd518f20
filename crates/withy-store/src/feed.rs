//! The feed: one ordered list of recent changes to the records.
//!
//! Triggers append to it, so an entry commits with its change, needs no sync of its own, and cannot
//! be forgotten. An entry says what changed; readers get the details from the records. The feed
//! keeps the newest 16,384 entries, and is not part of the records' copies.

use rusqlite::Row;
use rusqlite::types::FromSqlError;

use crate::column::Word;
use crate::{Id, JobStatus, Result, Store};

/// A reader's position in the feed: the last entry that it has read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FeedCursor {
    seq: i64,
    /// Tells this entry from one with the same number in a rebuilt or restored database.
    nonce: i64,
}

/// One entry of the feed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    /// The tree, or job, that changed. None for a change to the whole home.
    pub tree: Option<Id>,
    pub kind: ChangeKind,
}

/// Which records changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ChangeKind {
    /// The job was added or has a new status. For a remote job, this is the status on its host.
    Status(JobStatus),
    /// Anything else in the job's record, such as a stop request.
    Job,
    Turn,
    /// This request was asked or settled.
    Approval(Id),
    Message,
    Check,
    /// The tree's record, or its landings.
    Tree,
    /// The tree's events, snapshots, pull request or trash.
    History,
    /// The tree's records were deleted.
    Forgotten,
    /// An agent was paused or resumed.
    Pause,
    /// A group, a template or the trust in a script.
    Settings,
}

impl Store {
    /// The position after the newest entry.
    pub fn feed_end(&self) -> Result<FeedCursor> {
        let mut newest = self.read("SELECT * FROM feed ORDER BY seq DESC LIMIT 1", [], cursor)?;
        // The migration adds the first entry, and the newest is never deleted.
        Ok(newest.pop().ok_or(rusqlite::Error::QueryReturnedNoRows)?)
    }

    /// Returns the entries after `position`, oldest first, and moves it past them.
    ///
    /// Returns `None` if the feed does not have that position: the reader has fallen too far behind,
    /// or the database was rebuilt. It must then take [`Self::feed_end`], and reload what it needs.
    pub fn read_feed(&self, position: &mut FeedCursor) -> Result<Option<Vec<Change>>> {
        let start = *position;
        let sql = "SELECT * FROM feed WHERE seq >= ? ORDER BY seq";
        let entries = self.read(sql, [start.seq], |row| {
            let at = cursor(row)?;
            Ok((at, (at.seq > start.seq).then(|| change(row)).transpose()?))
        })?;
        if entries.first().is_none_or(|(first, _)| *first != start) {
            return Ok(None);
        }
        *position = entries.last().map_or(start, |(last, _)| *last);
        Ok(Some(entries.into_iter().filter_map(|(_, change)| change).collect()))
    }
}

fn cursor(row: &Row<'_>) -> rusqlite::Result<FeedCursor> {
    Ok(FeedCursor { seq: row.get("seq")?, nonce: row.get("nonce")? })
}

fn change(row: &Row<'_>) -> rusqlite::Result<Change> {
    let kind = match row.get_ref("kind")?.as_str()? {
        "status" => ChangeKind::Status(row.get::<_, Word<_>>("detail")?.0),
        "job" => ChangeKind::Job,
        "turn" => ChangeKind::Turn,
        "approval" => ChangeKind::Approval(row.get::<_, Word<_>>("detail")?.0),
        "message" => ChangeKind::Message,
        "check" => ChangeKind::Check,
        "tree" => ChangeKind::Tree,
        "history" => ChangeKind::History,
        "forgotten" => ChangeKind::Forgotten,
        "pause" => ChangeKind::Pause,
        "settings" => ChangeKind::Settings,
        _ => return Err(FromSqlError::InvalidType.into()),
    };
    Ok(Change { tree: row.get::<_, Option<Word<_>>>("tree")?.map(|word| word.0), kind })
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use withy_git::{Oid, Repository};

    use super::*;
    use crate::{Error, EventKind, Models, NewApproval, NewJob, TreeRecord, Verdict};

    const KEPT: usize = 16_384;

    fn open() -> (tempfile::TempDir, Store) {
        let home = tempfile::tempdir().unwrap();
        let store = Store::open(home.path()).unwrap();
        (home, store)
    }

    fn pause(store: &Store, times: usize) {
        let pause = |_| store.pause_agent("codex", Models::All, Timestamp::now());
        store.batch(|| (0..times).try_for_each(pause)).unwrap();
    }

    #[test]
    fn each_write_is_listed_once_and_in_order() {
        let (_home, store) = open();
        let mut position = store.feed_end().unwrap();
        let [id, approval] = ["aaaaaaaa", "bbbbbbbb"].map(|id| id.parse::<Id>().unwrap());
        let repo = Repository { common_dir: "/repo".into(), work_tree: None };
        let name = "tree".parse().unwrap();
        let tree = TreeRecord::pending(id.clone(), name, &repo, "/t".into(), Oid::placeholder());
        let job = &id;
        let spec = &();
        let write = || {
            store.add_tree(&tree)?;
            store.add_job(&NewJob {
                id: job,
                convoy: job,
                parent: None,
                agent: "a",
                is_direct: false,
                spec,
            })?;
            store.set_session(job, "session")?;
            store.set_progress(job, &1)?;
            store.begin_turn(job)?;
            let id = &approval;
            let questions = &[];
            store.add_approval(&NewApproval {
                id,
                job,
                action: "ls",
                rationale: None,
                repeatable: false,
                questions,
            })?;
            store.settle_approval(id, Verdict::Denied, None)?;
            store.add_message(job, &"more")?;
            store.drop_next_message(job)?;
            store.begin_check(job, &())?;
            store.end_check(job, &())?;
            store.add_event(job, EventKind::Kept, "it has work")?;
            store.forget_tree(job)
        };
        write().unwrap();

        use ChangeKind::*;
        let expected = [
            Tree,
            Status(JobStatus::Queued),
            Job,
            Turn,
            Approval(approval.clone()),
            Approval(approval),
            Message,
            Message,
            Check,
            Check,
            History,
            Forgotten,
        ];
        let expected = expected.map(|kind| Change { tree: Some(id.clone()), kind });
        assert_eq!(store.read_feed(&mut position).unwrap().unwrap(), expected);
        assert_eq!(store.read_feed(&mut position).unwrap().unwrap(), []);
    }

    #[test]
    fn a_write_that_is_rolled_back_is_not_listed() {
        let (_home, store) = open();
        let mut position = store.feed_end().unwrap();
        let failed = store.transaction(|| {
            pause(&store, 1);
            Err::<(), _>(Error::RolledBack)
        });
        assert!(failed.is_err());
        assert_eq!(store.read_feed(&mut position).unwrap().unwrap(), []);
    }

    #[test]
    fn it_is_bounded_and_a_reader_that_falls_behind_is_told() {
        let (_home, store) = open();
        let mut slow = store.feed_end().unwrap();
        pause(&store, 2000);
        let mut fast = store.feed_end().unwrap();
        pause(&store, KEPT - 1);
        assert_eq!(store.read_feed(&mut fast).unwrap().unwrap().len(), KEPT - 1);
        assert_eq!(store.read_feed(&mut slow).unwrap(), None);
        let count = store.read("SELECT count(*) FROM feed", [], |row| row.get::<_, u32>(0));
        assert!(count.unwrap()[0] as usize <= KEPT + 1024);
    }

    #[test]
    fn a_position_means_nothing_in_a_restored_backup() {
        let (_home, store) = open();
        let backup = tempfile::tempdir().unwrap();
        store.write("VACUUM INTO ?", [backup.path().join("withy.db").to_str()]).unwrap();
        pause(&store, 3);
        let mut position = store.feed_end().unwrap();
        let restored = Store::open(backup.path()).unwrap();
        assert_eq!(restored.read_feed(&mut position).unwrap(), None);
        pause(&restored, 5);
        assert_eq!(restored.read_feed(&mut position).unwrap(), None);
    }

    /// A new table must either get a trigger or be added here.
    #[test]
    fn it_covers_every_table_but_those_that_no_reader_follows() {
        let (_home, store) = open();
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT IN
                       (SELECT tbl_name FROM sqlite_schema WHERE instr(sql, 'INSERT INTO feed'))
                   ORDER BY name";
        let silent: Vec<String> = store.read(sql, [], |row| row.get(0)).unwrap();
        assert_eq!(
            silent.join(" "),
            "advice chores commit_messages convoys copies failures feed land_moves land_plans \
             last_copy merges notices passes remembered requests resolved untargeted warm"
        );
    }
}
