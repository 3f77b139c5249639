//! What a command leaves running when its main process exits, as `server &` does.

use execgate_gate::proc::process::{self, Snapshot};
use execgate_policy::base_name;
use nix::unistd::Pid;
use serde::Deserialize;

use crate::config::data::built_in;

/// How the leftovers end. Only the supervisor's own children count: any other has a parent to
/// judge its status.
#[derive(Default)]
pub struct Leftovers {
    running: Vec<Pid>,
    /// The highest exit status so far.
    pub status: Option<u8>,
}

impl Leftovers {
    pub fn count_afresh(&mut self, callbacks: &[Pid]) {
        self.status = None;
        self.look(callbacks);
    }

    fn look(&mut self, callbacks: &[Pid]) {
        self.running = process::tree_tops(callbacks).map(|top| top.pid).collect();
    }

    pub fn on_exit(&mut self, pid: Pid, status: u8, callbacks: &[Pid]) {
        if let Some(at) = self.running.iter().position(|&known| known == pid) {
            self.running.swap_remove(at);
            self.status = self.status.max(Some(status));
            // They may have left others in their turn, as a daemon's first process does.
            if self.running.is_empty() {
                self.look(callbacks);
            }
        }
    }
}

#[derive(Deserialize)]
struct SharedServers {
    server: Vec<SharedServer>,
}

/// `data/shared_servers.toml` explains the fields.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SharedServer {
    title: String,
    process: String,
    word: Option<String>,
    private_options: Vec<String>,
    valued: Vec<String>,
    private_variable: Option<String>,
    cure: String,
}

impl SharedServer {
    /// `pid` has the server's name.
    fn is_shared(&self, pid: Pid) -> bool {
        let argv = process::argv(pid);
        let is_option =
            |pair: &&[String]| pair[1].starts_with('-') || self.valued.contains(&pair[0]);
        let mut options = argv.windows(2).take_while(is_option);
        let is_private = |word: &str| self.private_options.iter().any(|it| word.starts_with(it));
        let is_set = |name: &String| {
            let environment = process::read(pid, "environ").unwrap_or_default();
            process::strings(&environment).any(|entry| entry.starts_with(&format!("{name}=")))
        };
        self.word
            .as_ref()
            .is_none_or(|word| argv.iter().any(|it| base_name(it) == word))
            && !options.any(|pair| is_private(&pair[1]))
            && !self.private_variable.as_ref().is_some_and(is_set)
    }
}

/// A warning for each kind of server among `processes` that a person may come to use.
pub fn shared_server_warnings(processes: &[Snapshot]) -> Vec<String> {
    let table: SharedServers = built_in!("shared_servers");
    let names: Vec<_> = processes
        .iter()
        .map(|it| (it.pid, process::name(it.pid)))
        .collect();
    let is_running = |server: &&SharedServer| {
        (names.iter()).any(|(pid, name)| *name == server.process && server.is_shared(*pid))
    };
    let warning = |SharedServer { title, cure, .. }: &SharedServer| {
        format!(
            "execgate: it started a shared {title} server. A person who joins that server works \
             under this policy, and loses the session when this job is ended. \
             Start one on a private socket instead: {cure}."
        )
    };
    table
        .server
        .iter()
        .filter(is_running)
        .map(warning)
        .collect()
}
