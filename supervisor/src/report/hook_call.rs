//! The shell text by which a harness calls execgate's hook.

use execgate_policy::{base_name, split_words};

/// A harness runs the command if its hook is missing or killed, but not after exit status 2.
pub const OR_DENY: &str = " || { echo 'execgate: blocked: the hook could not run' >&2; exit 2; }";
/// A hook that is missing or killed must not stop a prompt.
pub const OR_NOTHING: &str = " || :";

/// Whether the text calls the hook and does nothing else.
pub fn is_hook_call(command: &str) -> bool {
    let mut endings = [OR_DENY, OR_NOTHING].into_iter();
    let command = endings
        .find_map(|end| command.strip_suffix(end))
        .unwrap_or(command);
    let is_plain = command.contains(" hook ") && !command.contains(|c| ";&|<>`$(\n".contains(c));
    is_plain
        && split_words(command).is_ok_and(|words| match &words[..] {
            [program, verb, action, ..] => {
                base_name(program) == "execgate" && verb == "hook" && !action.ends_with("install")
            }
            _ => false,
        })
}
