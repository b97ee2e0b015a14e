//! Finds and ends whole trees of processes.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::sys;

/// How long to insist on a process that SIGKILL does not end, such as another user's.
const PATIENCE: Duration = Duration::from_secs(5);

struct Entry {
    pid: i32,
    parent: i32,
    group: i32,
}

/// SIGTERM, the grace period, then SIGKILL. Returns once `root` has no descendant left.
pub fn end_descendants(root: i32, grace: Duration) {
    let start = Instant::now();
    let (mut asked, mut groups) = (false, HashSet::new());
    let mut pause = Duration::from_millis(1);
    loop {
        let left = descendants(root, &mut groups);
        if left.is_empty() || start.elapsed() > grace + PATIENCE {
            return;
        }
        for pid in left {
            if start.elapsed() >= grace {
                sys::kill(pid, sys::SIGKILL);
            } else if !asked {
                sys::kill(pid, sys::SIGTERM);
            }
        }
        // Only once, so that what a process starts in order to clean up can finish.
        asked = true;
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(50));
    }
}

/// `groups` remembers the tree's process groups: macOS lets nobody adopt orphans, so only those tie them to it.
fn descendants(root: i32, groups: &mut HashSet<i32>) -> Vec<i32> {
    let mut rest = processes();
    let (mut found, mut parents_first) = (HashSet::from([root]), Vec::new());
    loop {
        let belongs = |entry: &mut Entry| found.contains(&entry.parent) || groups.contains(&entry.group);
        let next: Vec<Entry> = rest.extract_if(.., belongs).collect();
        if next.is_empty() {
            return parents_first;
        }
        for entry in next.into_iter().filter(|entry| !is_a_services(entry)) {
            found.insert(entry.pid);
            parents_first.push(entry.pid);
            groups.extend((entry.group == entry.pid).then_some(entry.group));
        }
    }
}

/// Services share a container's processes so as to die with it, and what they orphan falls to the relay.
fn is_a_services(entry: &Entry) -> bool {
    let cgroup = |pid: i32| std::fs::read(format!("/proc/{pid}/cgroup")).ok();
    entry.parent == 1 && cgroup(entry.pid) != cgroup(1)
}

#[cfg(target_os = "linux")]
fn processes() -> Vec<Entry> {
    let read = |pid: i32| {
        let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        // A zombie that has other threads still runs.
        let ended = *fields.first()? == "Z" && *fields.get(17)? == "1";
        (!ended).then_some(Entry { pid, parent: fields.get(1)?.parse().ok()?, group: fields.get(2)?.parse().ok()? })
    };
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| read(entry.file_name().to_str()?.parse().ok()?)).collect()
}

#[cfg(not(target_os = "linux"))]
fn processes() -> Vec<Entry> {
    use std::process::{Command, Stdio};
    let listing = Command::new("/bin/ps").args(["-axo", "pid=,ppid=,pgid=,state="]).stdout(Stdio::piped()).spawn();
    let Ok(mut ps) = listing else { return Vec::new() };
    let text = ps.stdout.take().and_then(|output| std::io::read_to_string(output).ok()).unwrap_or_default();
    let read = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [pid, parent, group, state] if !state.starts_with('Z') => {
            Some(Entry { pid: pid.parse().ok()?, parent: parent.parse().ok()?, group: group.parse().ok()? })
        }
        _ => None,
    };
    text.lines().filter_map(read).filter(|entry| entry.pid != ps.id() as i32).collect()
}
