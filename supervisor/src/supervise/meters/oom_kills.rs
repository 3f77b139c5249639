//! What the kernel says about the processes that it has ended for memory.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use execgate_gate::proc::process;
use nix::unistd::Pid;

/// The inode of the first pid namespace, whose ids the kernel's log uses.
const FIRST_PID_NAMESPACE: u64 = 0xefff_fffc;
/// More than `/proc/vmstat` holds, and than one record of the log.
const READ_BYTES: usize = 16 << 10;

/// How many there have been.
pub struct KillCounts {
    machine: Option<u64>,
    /// With the file that it was read from.
    cgroup: Option<(String, u64)>,
}

impl KillCounts {
    /// `counter` is a [`cgroup_counter`].
    pub fn now(counter: Option<&str>) -> Self {
        Self {
            machine: count_in("/proc/vmstat"),
            cgroup: counter.and_then(|file| Some((file.to_owned(), count_in(file)?))),
        }
    }

    /// Whether there has been one since `earlier` that can have been in the cgroup.
    pub fn exceed(&self, earlier: &Self) -> bool {
        self.machine > earlier.machine && (self.cgroup.is_none() || self.cgroup != earlier.cgroup)
    }
}

fn count_in(counter: &str) -> Option<u64> {
    let mut text = String::with_capacity(READ_BYTES);
    File::open(counter).ok()?.read_to_string(&mut text).ok()?;
    let mut lines = text.lines();
    lines.find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

/// The file that counts those in a process's memory cgroup, of either version.
pub fn cgroup_counter(pid: Pid) -> Option<String> {
    let groups = String::from_utf8(process::read(pid, "cgroup").ok()?).ok()?;
    let path = |kind| {
        groups
            .lines()
            .find_map(|line| Some(line.split_once(kind)?.1))
    };
    match path(":memory:") {
        Some(path) => Some(format!("/sys/fs/cgroup/memory{path}/memory.oom_control")),
        None => Some(format!("/sys/fs/cgroup{}/memory.events", path("0::")?)),
    }
}

/// Those that the kernel's log names. None for most users, and in a container.
pub fn logged() -> Option<Vec<Pid>> {
    if fs::metadata("/proc/self/ns/pid").ok()?.ino() != FIRST_PID_NAMESPACE {
        return None;
    }
    let mut options = File::options();
    let log = options.read(true).custom_flags(libc::O_NONBLOCK);
    let records = BufReader::with_capacity(READ_BYTES, log.open("/dev/kmsg").ok()?).lines();
    let victim = |record: String| {
        let (id, _) = record.split_once(": Killed process ")?.1.split_once(' ')?;
        id.parse().ok().map(Pid::from_raw)
    };
    let victims: Vec<_> = records.map_while(Result::ok).filter_map(victim).collect();
    (!victims.is_empty()).then_some(victims)
}
