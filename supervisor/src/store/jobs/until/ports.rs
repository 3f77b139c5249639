//! Finds out from /proc whether a job listens on a TCP port. Nothing is connected to.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::MetadataExt;

use execgate_gate::proc::process;
use nix::unistd::Pid;

const LISTENING: &str = "0A";

/// The inodes of the sockets that listen on `port`, whoever has them.
pub fn listeners(port: u16) -> Vec<u64> {
    let suffix = format!(":{port:04X}");
    let mut found = Vec::new();
    let tables = ["/proc/self/net/tcp", "/proc/self/net/tcp6"].map(File::open);
    for table in tables.into_iter().flatten() {
        for row in BufReader::new(table).lines().skip(1).map_while(Result::ok) {
            // The kernel lists listeners first, and a busy host has a great many connections.
            let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] =
                row.split_whitespace().collect::<Vec<_>>()[..]
            else {
                break;
            };
            found.extend(
                inode
                    .parse::<u64>()
                    .ok()
                    .filter(|_| local.ends_with(&suffix)),
            );
        }
    }
    found
}

/// The inodes of a process's TCP sockets.
fn tcp_sockets(pid: Pid) -> io::Result<Vec<u64>> {
    let mut sockets = Vec::new();
    for link in fs::read_dir(process::file(pid, "fd"))?.flatten() {
        // Only the link is read at first: the file itself may be on a server that does not answer.
        let is_socket = match fs::read_link(link.path()) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            target => target?.to_string_lossy().starts_with("socket:"),
        };
        let is_other_protocol = || {
            let mut name = [0; 32];
            rustix::fs::getxattr(link.path(), "system.sockprotoname", &mut name)
                .is_ok_and(|_| !name.starts_with(b"TCP") && !name.starts_with(b"MPTCP"))
        };
        if is_socket && !is_other_protocol() {
            sockets.extend(fs::metadata(link.path()).map(|socket| socket.ino()));
        }
    }
    Ok(sockets)
}

/// Whether a process below `supervisor` listens on `port`. If one of them keeps its descriptors from
/// us, as ssh-agent and a setuid program do, any listener is taken to be its own.
pub fn is_open(port: u16, supervisor: Pid) -> bool {
    let (mut sockets, mut has_closed_book) = (Vec::new(), false);
    let mut unseen: Vec<_> = process::children(supervisor).collect();
    while let Some(one) = unseen.pop() {
        unseen.extend(process::children(one.pid));
        match tcp_sockets(one.pid) {
            Ok(own) => sockets.extend(own),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                // So does a process that is exiting, but that has no program any more.
                has_closed_book |= !process::argv(one.pid).is_empty();
            }
            Err(_) => {}
        }
    }
    // The kernel's tables take a millisecond or more to read, even when they are empty.
    (has_closed_book || !sockets.is_empty())
        && (listeners(port).iter()).any(|inode| has_closed_book || sockets.contains(inode))
}
