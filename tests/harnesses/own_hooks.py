"""A user's own hook, given to each harness in the way that `execgate run` might overwrite."""

import json
from pathlib import Path

from stage import Stage

PLUGIN = """import {{ writeFileSync }} from "node:fs";
const mark = async () => writeFileSync({called}, "");
export default {{
  id: "own",
  server: async () => ({{ "tool.execute.after": mark }}),
  setup: async ({{ tool }}) => void (await tool.hook("execute.after", mark)),
}};
"""


def give_own_hook(stage: Stage, called: Path) -> list[str]:
    """The hook makes the file `called` after a command. Returns the arguments that it needs."""
    folder, command = stage.root / "own", f": >{called}"
    folder.mkdir()
    groups = [{"hooks": [{"type": "command", "command": command}]}]
    if stage.agent == "claude":
        return ["--settings", json.dumps({"hooks": {"PostToolUse": groups}})]
    if stage.agent == "codex":
        override = f'hooks.PostToolUse=[{{hooks=[{{type="command", command="{command}"}}]}}]'
        return ["-c", override, "--dangerously-bypass-hook-trust"]
    if stage.agent == "gemini":
        (folder / "defaults.json").write_text(json.dumps({"hooks": {"AfterTool": groups}}))
        stage.env["GEMINI_CLI_SYSTEM_DEFAULTS_PATH"] = str(folder / "defaults.json")
        return []
    if stage.agent == "copilot":
        hooks = {"postToolUse": [{"type": "command", "bash": command}]}
        (folder / "hooks.json").write_text(json.dumps({"version": 1, "hooks": hooks}))
        (folder / "plugin.json").write_text(json.dumps({"name": "own", "hooks": "hooks.json"}))
        return ["--plugin-dir", str(folder)]
    (folder / "index.js").write_text(PLUGIN.format(called=json.dumps(str(called))))
    (folder / "package.json").write_text(json.dumps({"type": "module", "main": "index.js"}))
    key = "plugins" if stage.agent == "opencode2" else "plugin"
    stage.env["OPENCODE_CONFIG_CONTENT"] = json.dumps({key: [str(folder)]})
    return []
