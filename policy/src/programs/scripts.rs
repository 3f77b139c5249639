//! The tool that an interpreter is told to run, as in `php artisan` and `node node_modules/knex/bin/cli.js`.

use super::catalogue::Role;
use super::invocation::Invocation;
use crate::model::folders;
use crate::model::paths::base_name;
use crate::syntax::words::Cwd;

/// Past so many options with values, the script is not looked for.
const MAX_POSITIONS: usize = 16;

/// The name of the tool whose script this is: its package's, or else the file's own.
pub(crate) fn tool_name(script: &str) -> &str {
    let inside = script.rsplit_once("node_modules/");
    // pnpm's wrappers name the package from their own folder.
    match inside.map(|(_, inside)| inside.trim_start_matches(".bin/../")) {
        Some(inside) if !inside.starts_with(".bin/") => package_name(inside),
        _ => base_name(script),
    }
}

/// The name in `name/...` or `@scope/name/...`. A package called `cli` goes by its scope.
pub(super) fn package_name(path: &str) -> &str {
    let mut parts = path.split('/');
    let first = parts.next().unwrap_or_default();
    match (first.strip_prefix('@'), parts.next()) {
        (Some(scope), Some(name)) if name == "cli" || name.starts_with("cli@") => scope,
        (Some(_), Some(name)) => name,
        _ => first,
    }
}

/// The call of a service's script, as in `sh /etc/init.d/nginx stop`, under the name `init.d`.
pub(crate) fn init_script<'a>(invocation: &'a Invocation) -> Option<Invocation<'a>> {
    let args = invocation.args;
    let at = match invocation.program.role {
        Role::Shell => invocation.parsed().operands.first()?.at,
        Role::Other | Role::Builtin | Role::Interpreter | Role::Database => 0,
    };
    let [script, _, ..] = &args[at..] else {
        return None;
    };
    // Only a shell takes a plain name for a file of its working folder.
    let is_path = at > 0 || script.text.contains('/');
    let file = is_path.then(|| invocation.cwd.join(script, invocation.context))?;
    matches!(file, Cwd::At(file) if folders::is_init_script(&file))
        .then(|| invocation.renamed("init.d", &args[at..]))
}

/// The arguments that could be its script. An option that is not in the data may take the first.
pub(crate) fn positions(invocation: &Invocation) -> Vec<usize> {
    let program = invocation.program;
    // awk's first operand is its code.
    if program.role != Role::Interpreter || program.takes_data {
        return Vec::new();
    }
    let parsed = invocation.parsed();
    let flags = parsed.flags.iter();
    let code = flags.filter(|flag| flag.is_any(&program.code_options));
    let code_at = code.filter_map(|flag| Some(flag.value?.0)).next();
    let operands = &parsed.operands;
    let last = operands.iter().position(|operand| !operand.may_be_value);
    let leading = operands.iter().take(last.unwrap_or(MAX_POSITIONS) + 1);
    let places = leading.take(MAX_POSITIONS).map(|operand| operand.at);
    places
        .filter(|at| code_at.is_none_or(|code| *at < code))
        .collect()
}
