//! Turns a command into one that runs it under the gate.

use anyhow::{Result, bail, ensure};
use execgate_policy::quote;

use super::call_wait::asked_wait;
use super::harness::ShellTool;
use super::request::HookRequest;
use crate::config::clients::CallerWait;
use crate::output::text::quote_words;

/// How a rewritten command starts execgate.
pub struct GateCall {
    pub program: String,
    pub flags: Vec<String>,
}

/// The tool's arguments, with the command put under the gate.
pub fn under_gate(request: &HookRequest, gate: &GateCall) -> Result<serde_json::Value> {
    let HookRequest {
        harness, command, ..
    } = request;
    ensure!(
        request.event.rewrites,
        "{} events cannot rewrite a command; run `execgate hook install {} --rewrite`",
        request.event.name,
        harness.name
    );
    // Both pass output on as it comes.
    let verb = match request.tool {
        ShellTool::Plain => "shim",
        // The shim would make a job of it after a while, and the harness would hear no more.
        ShellTool::Watcher => "run",
        ShellTool::OtherShell => bail!("only bash can be put under the gate; use the Bash tool"),
    };
    let mut words = vec![gate.program.clone(), verb.to_owned()];
    words.extend(gate.flags.iter().cloned());
    if request.tool == ShellTool::Plain {
        let wait = asked_wait(request).unwrap_or_else(|| CallerWait::usual(&harness.name));
        words.push(format!("--caller-waits={wait}"));
    }
    words.extend(["--", "bash", "-c"].map(String::from));
    words.extend(command.starts_with(['-', '+']).then(|| "--".to_owned()));
    let mut gated = format!("{} {}", quote_words(&words), quote(command));
    if let Some(folder) = leading_cd(command).filter(|_| harness.keeps_cwd) {
        gated += &format!(" && {{ cd {folder} 2>/dev/null || :; }}");
    }
    let mut arguments = request.arguments.clone();
    arguments["command"] = gated.into();
    Ok(arguments)
}

/// The folder, as written, that a command changes to at its start and stays in.
/// The word is repeated outside the gate, so it must hold nothing that a shell could run.
fn leading_cd(command: &str) -> Option<&str> {
    let text = command
        .trim_start()
        .strip_prefix("cd ")?
        .trim_start_matches(' ');
    let is_plain = |c: char| c.is_alphanumeric() || "_-+=./:,@%~".contains(c);
    let length = match text.chars().next()? {
        '-' => return None,
        mark @ ('"' | '\'') => {
            let inside = text[1..].find(|c| !is_plain(c) && c != ' ')?;
            text[1 + inside..].starts_with(mark).then_some(inside + 2)?
        }
        _ => text.find(|c| !is_plain(c)).unwrap_or(text.len()),
    };
    let (folder, rest) = text.split_at(length);
    let rest = rest.trim_start_matches(' ');
    let is_whole = rest.is_empty() || ["&&", ";", "\n"].iter().any(|next| rest.starts_with(next));
    let mut words = rest.split(|c: char| !c.is_alphanumeric());
    let moves_again = words.any(|word| ["cd", "pushd", "popd"].contains(&word));
    (length > 0 && is_whole && !moves_again).then_some(folder)
}

#[cfg(test)]
mod tests {
    use super::leading_cd;

    #[test]
    fn only_a_literal_folder_is_repeated_outside_the_gate() {
        for (command, folder) in [
            ("cd src", Some("src")),
            (" cd  ~/é && make", Some("~/é")),
            ("cd 'a b'; ls", Some("'a b'")),
            ("cd \"a b\"\nls", Some("\"a b\"")),
            ("cd a && make && cd ..", None),
            ("cd $(zap)", None),
            ("cd a`zap`", None),
            ("cd \"$(zap)\"", None),
            ("cd 'a'$(zap)", None),
            ("cd 'a\"; zap", None),
            ("cd 'a", None),
            ("cd a | cat", None),
            ("cd -", None),
            ("cd ; ls", None),
            ("cd ", None),
            ("ls", None),
        ] {
            assert_eq!(leading_cd(command), folder, "{command}");
        }
    }
}
