//! Messages are written for a shell's user. A model that has the tools is pointed to those.

/// Verbs, and the tools that do the same.
const TOOLS: [(&str, &str); 9] = [
    ("jobs kill", "kill_job"),
    ("jobs list", "list_jobs"),
    ("jobs output", "job_output"),
    ("jobs send", "send_to_job"),
    ("jobs status", "job_status"),
    ("jobs wait", "wait_for_job"),
    ("changes", "list_changes"),
    ("undo", "undo"),
    ("redo", "redo"),
];

/// `message`, with a tool's name in place of each `execgate` command line in backticks.
pub fn name_tools(message: &str) -> String {
    let tool_for = |code: &str| {
        let (_, line) = code
            .rsplit_once("execgate ")
            .or(code.rsplit_once("execgate' "))?;
        let found = TOOLS.iter().find(|(verb, _)| line.starts_with(verb));
        // Only a person can prune.
        let (_, tool) = found.filter(|_| !line.starts_with("changes prune"))?;
        // Without its step, the advice would be about another one.
        Some(match line.split_once(" --step ") {
            Some((_, step)) => format!("{tool} {{\"step\": \"{step}\"}}"),
            None => (*tool).to_owned(),
        })
    };
    // A refusal quotes what the agent wrote.
    let lines = message
        .split('\n')
        .map(|line| match line.starts_with("execgate: blocked") {
            true => line.to_owned(),
            false => {
                let parts = line.split('`').enumerate();
                let parts = parts.map(|(at, part)| {
                    tool_for(part)
                        .filter(|_| at % 2 == 1)
                        .unwrap_or_else(|| part.to_owned())
                });
                parts.collect::<Vec<_>>().join("`")
            }
        });
    lines.collect::<Vec<_>>().join("\n")
}
