//! The static check of a hook's command, in the folders that the harness names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use execgate_policy::{
    CommandDecision, Context, Decision, Entry, Host, Policy, Process, Variables,
};

use super::request::HookRequest;
use crate::config::paths::resolve;

/// A workspace that no command is in.
const NOWHERE: &str = "/dev/null/workspace";

pub fn decide(request: &HookRequest, policy: &Policy, context: Context) -> CommandDecision {
    let host = CommandView {
        host: context.host,
        cwd: request.cwd.as_deref().map(resolve),
        is_cwd_certain: request.is_cwd_certain(),
    };
    let decide_in = |workspace: &Path| {
        let context = Context {
            workspace,
            host: &host,
            ..context
        };
        policy.decide_shell_text(&request.command, &context)
    };
    let mut decided = decide_in(context.workspace);
    let others = request.session.roots.iter().map(|root| resolve(root));
    for root in others.filter(|root| root != context.workspace) {
        let there = decide_in(&root);
        let strictest = (decided.decision.clone()).strictest(there.decision.clone());
        // A harness can have several projects open, and each is protected as a workspace. A rule
        // that would match with no workspace at all only says that a path is outside this one.
        let is_about_root = |found: &Decision| *found != decide_in(NOWHERE.as_ref()).decision;
        if strictest != decided.decision && is_about_root(&there.decision) {
            decided = there;
        }
    }
    decided
}

/// The machine as it looks from the folder in which the command will start.
struct CommandView<'a> {
    host: &'a dyn Host,
    cwd: Option<PathBuf>,
    is_cwd_certain: bool,
}

#[deny(clippy::missing_trait_methods)]
impl Host for CommandView<'_> {
    fn cwd(&self) -> Option<PathBuf> {
        self.cwd.clone().or_else(|| self.host.cwd())
    }
    fn is_cwd_certain(&self) -> bool {
        self.is_cwd_certain
    }
    fn var(&self, name: &str) -> Option<String> {
        self.host.var(name)
    }
    fn var_os(&self, name: &str) -> Option<OsString> {
        self.host.var_os(name)
    }
    fn variables(&self) -> Variables {
        self.host.variables()
    }
    fn entry(&self, path: &Path) -> Option<Entry> {
        self.host.entry(path)
    }
    fn list(&self, folder: &Path) -> Vec<String> {
        self.host.list(folder)
    }
    fn list_names(&self, folder: &Path) -> Vec<OsString> {
        self.host.list_names(folder)
    }
    fn list_kinds(&self, folder: &Path) -> Vec<(OsString, bool)> {
        self.host.list_kinds(folder)
    }
    fn shebang(&self, file: &Path) -> Option<String> {
        self.host.shebang(file)
    }
    fn read_text(&self, file: &Path) -> Option<String> {
        self.host.read_text(file)
    }
    fn read_bytes(&self, file: &Path) -> Option<Vec<u8>> {
        self.host.read_bytes(file)
    }
    fn parents(&self) -> Vec<Process> {
        self.host.parents()
    }
    fn caller(&self) -> Option<Process> {
        self.host.caller()
    }
    fn output_origin(&self) -> Option<Vec<Process>> {
        self.host.output_origin()
    }
    fn temp_folder(&self) -> Option<PathBuf> {
        self.host.temp_folder()
    }
    fn is_execgate(&self, file: &Path) -> bool {
        self.host.is_execgate(file)
    }
    fn is_secret(&self, name: &str, text: &str) -> bool {
        crate::secrets::is_secret_for(self, name, text)
    }
    fn is_out_of_time(&self) -> bool {
        self.host.is_out_of_time()
    }
}
