//! The lines of `/proc/PID/status` that are needed for each call. Parsing all sixty of them, as
//! [`process::status`] does, takes longer than the kernel does to write them.

use nix::unistd::Pid;

use super::process;

pub struct StatusLines(Vec<u8>);

impl StatusLines {
    pub fn of(pid: Pid) -> Option<Self> {
        process::read(pid, "status").ok().map(Self)
    }

    /// No process can forge a line, since the kernel escapes a newline in its name.
    fn words(&self, name: &str) -> impl Iterator<Item = &str> {
        let mut lines = self.0.split(|&byte| byte == b'\n');
        let rest = lines.find_map(|line| line.strip_prefix(name.as_bytes())?.strip_prefix(b":"));
        let rest = rest.and_then(|rest| str::from_utf8(rest).ok());
        rest.unwrap_or_default().split_ascii_whitespace()
    }

    /// The first numbers of a line, such as the real, effective and saved id of `Uid`.
    pub fn numbers<T: std::str::FromStr, const N: usize>(&self, name: &str) -> Option<[T; N]> {
        let numbers = self.words(name).take(N).map_while(|word| word.parse().ok());
        Vec::from_iter(numbers).try_into().ok()
    }

    pub fn handles(&self, signal: i32) -> bool {
        self.has_signal("SigCgt", signal)
    }

    /// Whether the signal is set to `SIG_IGN`.
    pub fn ignores(&self, signal: i32) -> bool {
        self.has_signal("SigIgn", signal)
    }

    fn has_signal(&self, name: &str, signal: i32) -> bool {
        let mut sets = self
            .words(name)
            .flat_map(|set| u64::from_str_radix(set, 16));
        sets.any(|set| (1..=64).contains(&signal) && set >> (signal - 1) & 1 == 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lines_agree_with_the_full_parser() {
        let lines = StatusLines::of(Pid::this()).unwrap();
        let full = process::status(Pid::this()).unwrap();
        assert_eq!(lines.numbers("Tgid"), Some([full.tgid]));
        let users = [full.ruid, full.euid, full.suid];
        assert_eq!(lines.numbers("Uid"), Some(users));
        assert_eq!(lines.numbers::<u32, 2>("Tgid"), None);
        assert_eq!(lines.numbers::<u32, 1>("Tg"), None);
        // Rust's runtime sets both.
        assert!(lines.ignores(libc::SIGPIPE) && !lines.handles(libc::SIGPIPE));
        assert!(lines.handles(libc::SIGSEGV) && !lines.ignores(libc::SIGSEGV));
        assert!(!lines.handles(0) && !lines.handles(65));
    }
}
