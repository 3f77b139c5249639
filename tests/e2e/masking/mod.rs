//! Secrets in what commands print: the model gets masks, and programs get the values.

mod fidelity;
mod own_use;
mod replies;
mod under_run;

use execgate_tests::{Cmd, Output, Scratch};

const KEY: &str = "q7Zp3Lm9Xw2Rt8Vb5Nc1";
const MASK: &str = "[hidden:API_KEY]";
const EXPLANATION: &str = "stands for a secret";

fn plant(s: &Scratch) {
    s.write(".env", format!("PORT=3000\nAPI_KEY={KEY}\n"));
}

fn planted() -> Scratch {
    let s = Scratch::new();
    plant(&s);
    s
}

/// Python that starts shells, as an agent that execgate does not know.
fn agent(s: &Scratch, code: &str) -> Cmd {
    s.run(["python3", "-c", &format!("{PRELUDE}{code}")])
}

fn bare_agent(s: &Scratch, code: &str) -> Cmd {
    s.command("python3")
        .args(["-c", &format!("{PRELUDE}{code}")])
}

const PRELUDE: &str = "
import os, pty, signal, subprocess as sp, sys, time
def start(text, **more): return sp.Popen(['bash', '-c', text], **{'stdout': sp.PIPE, 'text': True, **more})
def in_terminal(*argv):
    pid, master = pty.fork()
    if pid == 0: os.execvp(argv[0], argv)
    return pid, master
def read(master, until=None):
    seen = ''
    while until is None or until not in seen:
        try: piece = os.read(master, 9999)
        except OSError: break
        if not piece: break
        seen += piece.decode()
    return seen
";

#[track_caller]
fn expect_masked(output: Output) -> Output {
    let all = format!("{}{}", output.stdout, output.stderr);
    assert!(all.contains(&format!("API_KEY={MASK}")), "{all}");
    assert!(!all.contains(&KEY[8..]), "{all}");
    output
}
