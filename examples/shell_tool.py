"""An agent's shell tool: execgate in place of `subprocess.run`, tmux and a list of processes.

The policy is the [shell] table of the Kesoku config.toml beside this file.

    python3 examples/shell_tool.py 'echo hello'
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

POLICY = Path(__file__).with_name("config.toml")
COULD_NOT_CHECK = 125
Reply = dict[str, Any]


class Shell:
    """The commands of one conversation. They share a folder and variables."""

    def __init__(self, task: str) -> None:
        self.options = ["--json", f"--policy={POLICY}", f"--task={task}"]
        self.cursors: dict[str, str] = {}

    def run(self, command: str, *options: str) -> Reply:
        """Options such as --tty, --until=REGEX and --until-port=N make it return sooner, as a job."""
        return self._call(["exec"], "--session=main", *options, "-c", command)

    def job(self, verb: str, job: str, *words: str) -> Reply:
        """The verb is status, wait, send or kill. A reply holds only output that no earlier one had."""
        return self._call(["jobs", verb], f"--since={self.cursors.get(job, '')}", job, *words)

    def close(self) -> None:
        """Ends whatever the conversation has left running."""
        subprocess.run(["execgate", "jobs", "kill", *self.options], capture_output=True, check=True)

    def _call(self, verb: list[str], *words: str) -> Reply:
        done = subprocess.run(["execgate", *verb, *self.options, *words], capture_output=True, check=False)
        reply: Reply = json.loads(done.stdout)
        if "error" in reply or reply["status"] == "blocked" and done.returncode == COULD_NOT_CHECK:
            raise RuntimeError(reply.get("error") or reply["message"])
        self.cursors[reply["job_id"]] = reply["cursor"]
        return reply


def describe(reply: Reply) -> str:
    """What to tell the model. Refusals are listed even if the command hid its stderr."""
    refusals = [f"refused: {denial['message']}" for denial in reply["denials"]]
    notice = "" if (reply["message"] or "") in reply["stderr"] else reply["message"]
    state = "" if reply["status"] == "background" else f"{reply['status']}, exit status {reply['exit_code']}"
    parts = [reply.get("screen") or reply["stdout"], reply["stderr"], *refusals, notice, state]
    return "\n".join(part.rstrip("\n") for part in parts if part)


if __name__ == "__main__":
    print(describe(Shell("example").run(sys.argv[1])))
