//! Following descendants through the table of processes, where orphans go to `launchd`.

use std::collections::HashSet;

use crate::process::{Process, Row, own_pid};

/// A row, with the id of its process group.
pub(crate) type GroupedRow = (Row, i32);

/// Remembers each descendant that it has seen, so that it stays known wherever it goes.
#[derive(Debug)]
pub(crate) struct Tracker(pub(crate) Vec<Process>);

impl Tracker {
    /// The live processes, apart from this one, that are known or that `is_ours` selects, with
    /// their descendants and the other members of their groups, unless a member started before
    /// `since`.
    pub(crate) fn scan(
        &mut self,
        table: Vec<GroupedRow>,
        since: u64,
        is_ours: impl Fn(&GroupedRow) -> bool,
    ) -> Vec<Process> {
        let is_known = |seen: &&GroupedRow| self.0.iter().any(|it| it.is(&seen.0.process));
        let roots = table.iter().filter(|seen| is_known(seen) || is_ours(seen));
        let mut members: HashSet<_> = roots.map(|(row, _)| row.process.pid).collect();
        // This process may share its group with whoever has started it. And an editor or a build
        // server that was there before may start a helper, in its own group, with a job's
        // variables.
        let is_outside =
            |(row, _): &&GroupedRow| row.process.started < since || row.process.pid == own_pid();
        let foreign: HashSet<_> = table.iter().filter(is_outside).map(|seen| seen.1).collect();
        let mut groups = HashSet::new();
        loop {
            let before = (members.len(), groups.len());
            for (row, group) in &table {
                if members.contains(&row.parent) || groups.contains(group) {
                    members.insert(row.process.pid);
                }
                if members.contains(&row.process.pid) && !foreign.contains(group) {
                    groups.insert(*group);
                }
            }
            if before == (members.len(), groups.len()) {
                break;
            }
        }
        let rows: Vec<_> = table.into_iter().map(|(row, _)| row).collect();
        let family = || rows.iter().filter(|row| members.contains(&row.process.pid));
        self.0 = family().map(|row| row.process.clone()).collect();
        let living = family().filter(|row| !row.is_dead && row.process.pid != own_pid());
        living.map(|row| row.process.clone()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is a number, a parent, a group and a start time; numbers and times count from this
    /// process.
    fn scan(tracker: &mut Tracker, rows: &[[i32; 4]], labelled: i32) -> Vec<i32> {
        let own = own_pid();
        let grouped_row = |&[pid, parent, group, started]: &[i32; 4]| {
            let process =
                Process { pid: own + pid, started: (SINCE + started) as u64, name: String::new() };
            (Row { process, parent: own + parent, is_dead: false }, own + group)
        };
        let is_ours = |(row, _): &GroupedRow| [own, own + labelled].contains(&row.process.pid);
        let found = tracker.scan(rows.iter().map(grouped_row).collect(), SINCE as u64, is_ours);
        found.iter().map(|process| process.pid - own).collect()
    }

    const SINCE: i32 = 100;
    const SHELL: [i32; 4] = [-1, -9, -1, 0];
    const OWN: [i32; 4] = [0, -1, -1, 0];

    #[test]
    fn an_orphan_stays_known_but_its_number_does_not() {
        let tracker = &mut Tracker(Vec::new());
        assert_eq!(scan(tracker, &[SHELL, OWN, [1, 0, 1, 0], [2, 1, 2, 0]], 0), [1, 2]);
        assert_eq!(scan(tracker, &[SHELL, OWN, [2, -9, 2, 0], [3, 2, 3, 0]], 0), [2, 3]);
        assert_eq!(scan(tracker, &[SHELL, OWN, [2, -9, 2, 7], [3, -9, 3, 0]], 0), [3]);
    }

    #[test]
    fn an_unseen_orphan_is_found_by_its_group_or_its_label() {
        let table = [SHELL, OWN, [4, -9, 1, 0], [1, 0, 1, 0], [5, -9, 5, 0], [6, -9, 6, 0]];
        assert_eq!(scan(&mut Tracker(Vec::new()), &table, 5), [4, 1, 5]);
    }

    #[test]
    fn a_labelled_helper_does_not_take_an_older_program_along() {
        let table = [SHELL, OWN, [7, -9, 7, -5], [8, 7, 7, 3], [9, 7, 7, 3], [10, 8, 7, 4]];
        assert_eq!(scan(&mut Tracker(Vec::new()), &table, 8), [8, 10]);
    }
}
