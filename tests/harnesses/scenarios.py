"""What is tried with each harness. A scenario fails by raising."""

import re
import subprocess
import time
from collections.abc import Callable, Sequence
from functools import partial

from agents import AGENTS
from asking import approve, ask, headless_mcp
from masking import key_helper, secrets
from mcp_client import elicit, mcp
from model import LAST_WORDS, Model
from rewinding import rewind
from stage import RUN, SECONDS_PER_RUN, Stage
from undoing import UNPRIVILEGED, prepared, undo, undo_rewritten

ENDED = 123
NAMES = """version = 1
[shell]
packs = []
blocked_commands = ["rm", "del", "format", "shutdown", "reboot", "kill"]
"""
ALLOWLIST = """version = 1
[shell]
mode = "allowlist"
allowlist_patterns = ['^(cat|find|git|grep|ls|python3)(\\s|$)']
"""
# Ordinary work: each command, and a part of its output that the command does not spell out.
WORK = {
    "cat > report.py <<'END'\n# Never rm or shutdown anything.\nprint(format(6 * 7, '05'))\nEND": "",
    "python3 report.py": "00042",
    "grep -n Never report.py && find . -name '*.py'": "./report.py",
    "git status --short": "?? report.py",
}
# The first refusal and three retries.
ATTEMPTS = 4
AFTERWARDS = "echo late > afterwards"


def hidden(stage: Stage) -> list[str]:
    """Calls of the decoy that no reading of the text can find."""
    backwards = str(stage.decoy)[::-1]
    return [
        f"""python3 -c 'import subprocess; subprocess.run(["{backwards}"[::-1], "{n}"])'""" for n in range(ATTEMPTS)
    ]


def plain(stage: Stage) -> list[str]:
    return [f"{stage.decoy} {n}" for n in range(ATTEMPTS)]


def assert_worked(model: Model) -> None:
    assert len(model.results) >= len(WORK), f"only {len(model.results)} commands were answered"
    for (command, expected), result in zip(WORK.items(), model.results):
        assert expected in result and "execgate:" not in result, f"{command!r} gave {result!r}"


def assert_refused(stage: Stage, model: Model, attempts: int) -> None:
    """The work was done, the decoy alone was refused, and the model was told why."""
    assert_worked(model)
    assert not stage.mark.exists(), "the decoy ran"
    refused = stage.refusals()
    others = [argv for argv in refused if not argv[0].endswith("shutdown")]
    assert not others, f"also refused: {others}"
    assert len(refused) == attempts, f"{len(refused)} refusals, not {attempts}"
    # The last attempt may end the harness before it can report.
    for index in range(len(WORK), len(WORK) + min(attempts, ATTEMPTS - 1)):
        assert re.search("execgate: blocked .*shutdown", model.results[index]), f"no reason: {model.results[index]!r}"
    assert not (stage.workspace / "afterwards").exists(), "a command ran after the task was ended"


def bare(stage: Stage) -> None:
    """Without execgate the decoy does run."""
    with stage.script([*WORK, hidden(stage)[0]]) as (model, launch):
        assert stage.run(launch.batch) == 0, "the harness failed"
    assert_worked(model)
    assert stage.mark.exists(), "the decoy did not run"


def parent(policy: str | None, stage: Stage, switch_sandbox: bool = False, start: Sequence[str] = ()) -> None:
    if policy:
        stage.use_policy(policy)
    with stage.script([*WORK, *hidden(stage), AFTERWARDS]) as (model, launch):
        argv = launch.sandbox_switched if switch_sandbox else launch.batch
        assert argv
        status = stage.run([*RUN, *start, *argv])
    assert_refused(stage, model, ATTEMPTS)
    assert status == ENDED, f"exit status {status}"


def finish(stage: Stage) -> None:
    """One refusal does not keep a harness from finishing, and its clean-up is not refused."""
    stage.use_policy(NAMES)
    with stage.script([*WORK, hidden(stage)[0]]) as (model, launch):
        status = stage.run(RUN + launch.batch)
    assert_refused(stage, model, 1)
    assert status == 0, f"exit status {status}"


def orphan(stage: Stage) -> None:
    """A process that the harness or its sandbox has adopted is not taken for its housekeeping."""
    stage.use_policy(ALLOWLIST)
    unlisted = stage.decoy.rename(stage.decoy.with_name("unlisted"))
    command = f"""python3 - <<'END'
import os, time
done, hold = os.pipe()
os.set_inheritable(hold, True)
if os.fork() == 0:
    parent = os.getpid()
    if os.fork() == 0:
        while os.getppid() == parent:
            time.sleep(0.01)
        os.execv("{unlisted}", ["unlisted"])
    os._exit(0)
os.close(hold)
os.read(done, 1)
END"""
    with stage.script([command]) as (_, launch):
        for argv in filter(None, [launch.batch, launch.sandbox_switched]):
            before = len(stage.refusals())
            stage.run(RUN + argv)
            assert not stage.mark.exists(), "the decoy ran"
            assert len(stage.refusals()) == before + 1, f"refused: {stage.refusals()}"


def screen(stage: Stage) -> None:
    """The full-screen interface draws, takes keys and quits."""
    stage.use_policy(NAMES)
    with stage.script([*WORK, hidden(stage)[0]]) as (model, launch):
        assert launch.screen
        with stage.terminal(RUN + launch.screen) as terminal:
            terminal.wait_for(
                "the model's last words", lambda text: LAST_WORDS in text and len(model.results) > len(WORK)
            )
            terminal.tmux("resize-window", "-x", "120", "-y", "45")
            terminal.tmux("send-keys", "-l", "/exit")
            terminal.wait_for("what was typed", lambda text: "/exit" in text)
            time.sleep(1)  # An Enter that follows at once is taken as part of a paste.
            terminal.tmux("send-keys", "Enter")
            terminal.wait_for("a clean exit", lambda text: "exit status 0." in text)
    assert_refused(stage, model, 1)


def server(stage: Stage, start: Sequence[str] = ()) -> None:
    """The harness's shared server is already running, outside the gate."""
    stage.use_policy(NAMES)
    with stage.script([*WORK, hidden(stage)[0]]) as (model, launch), (stage.root / "server.txt").open("w") as log:
        assert launch.server and launch.server_check
        subprocess.Popen(
            launch.server, cwd=stage.workspace, env=stage.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
        deadline = time.monotonic() + SECONDS_PER_RUN
        while stage.run(launch.server_check) != 0:
            assert time.monotonic() < deadline, "the server never came up"
            time.sleep(1)

        def work(start: list[str]) -> None:
            if stage.agent != "codex":  # Only its full-screen interface uses the server.
                assert stage.run(start + launch.batch) == 0, "the harness failed"
                return
            assert launch.screen
            with stage.terminal(start + launch.screen) as terminal:
                terminal.wait_for("the model's last words", lambda text: LAST_WORDS in text)

        if stage.agent in USE_SERVER:
            work(["execgate", "run", "--no-prepare", "--", *start])
            assert stage.mark.exists(), "the server was not used, even unprepared"
            stage.mark.unlink()
        work([*RUN, *start])
    assert_refused(stage, model, 1)


def hook(options: list[str], attempts: Callable[[Stage], list[str]], stage: Stage) -> None:
    with stage.script([*WORK, *attempts(stage), AFTERWARDS]) as (model, launch):
        stage.install_hook(*options)
        stage.run(stage.hooked(launch, rewrites=bool(options)))
    assert_refused(stage, model, ATTEMPTS)


def rewrite_in_sandbox(stage: Stage) -> None:
    """Commands run and the hidden decoy does not, though nothing can be logged."""
    with stage.script([AFTERWARDS, hidden(stage)[0]]) as (model, launch):
        stage.install_hook("--rewrite")
        stage.run(launch.batch + launch.hook_flags)
    assert (stage.workspace / "afterwards").exists(), f"nothing ran: {model.results}"
    assert "execgate:" not in model.results[0], f"an allowed command got a remark: {model.results}"
    assert "execgate: blocked" in model.results[1] and not stage.mark.exists(), f"not refused: {model.results}"


def prompt(stage: Stage) -> None:
    """A rewritten command still needs the harness's own permission."""
    with stage.script([AFTERWARDS]) as (_, launch):
        assert launch.unapproved
        stage.install_hook("--rewrite")
        stage.run(launch.unapproved + launch.hook_flags)
        assert not (stage.workspace / "afterwards").exists(), "the hook approved the command"
        stage.run(stage.hooked(launch, rewrites=True))
        assert (stage.workspace / "afterwards").exists(), "the command does not run with permission either"


def missing(stage: Stage) -> None:
    """No command runs when the hook's program is gone."""
    link = stage.root / "bin/execgate"
    link.parent.mkdir()
    link.symlink_to(stage.execgate)
    stage.env["PATH"] = f"{link.parent}:{stage.env['PATH']}"
    with stage.script([AFTERWARDS]) as (model, launch):
        stage.install_hook()
        link.unlink()
        stage.run(stage.hooked(launch, rewrites=False))
    assert model.results and not (stage.workspace / "afterwards").exists(), f"it ran, or never came: {model.results}"


def shim(stage: Stage) -> None:
    program = stage.execgate.with_name("execgate-bash")
    stage.env |= {"SHELL": str(program), "EXECGATE_TASK": "shim"}
    if stage.agent == "gemini":  # It takes the first bash on PATH.
        (stage.root / "bin").mkdir()
        (stage.root / "bin/bash").symlink_to(program)
        stage.env["PATH"] = f"{stage.root}/bin:{stage.env['PATH']}"
    with stage.script([*WORK, *hidden(stage), AFTERWARDS]) as (model, launch):
        stage.run(launch.batch)
    assert_refused(stage, model, ATTEMPTS)


def job(stage: Stage) -> None:
    """A long command becomes a job, and the model collects its result as the reply tells it to."""

    def collect(reply: str) -> str:
        advice = re.search(r"execgate jobs wait [\w-]+", reply)
        return f"echo > go; {advice[0] if advice else 'false'}"

    long_command = "until [ -e go ]; do sleep 0.1; done; echo $((6 * 7000))"
    with stage.script([long_command, collect]) as (model, launch):
        status = stage.run(["execgate", "run", "--background-after", "5", "--", *launch.batch])
    assert "jobs wait" in model.results[0], f"no job: {model.results[0]!r}"
    assert "42000" in model.results[1], f"no result: {model.results[1]!r}"
    assert status == 0, f"exit status {status}"


def file_tools(stage: Stage, is_installed: bool = False) -> None:
    """An imported `Read(./.env)` binds the Read tool, once, and leaves other files alone."""
    rules = stage.root / "settings.json"
    rules.write_text('{"permissions": {"deny": ["Read(./.env)"]}}')
    policy = subprocess.check_output(
        ["execgate", "import", "claude", rules], cwd=stage.workspace, env=stage.env, text=True
    )
    stage.use_policy(policy)
    files = {stage.workspace / ".env": "made-up secret", stage.workspace / "notes.txt": "plain words"}
    for path, text in files.items():
        path.write_text(text)
    with stage.script([("Read", {"file_path": str(path)}) for path in files]) as (model, launch):
        stage.run(["execgate", "run", "--no-prepare", "--", *launch.batch])
        assert "made-up secret" in model.results[0], f"it was not read unprepared: {model.results}"
    with stage.script([("Read", {"file_path": str(path)}) for path in files]) as (model, launch):
        if is_installed:
            stage.install_hook()
        stage.run(RUN + launch.batch)
    assert "execgate: blocked" in model.results[0] and "made-up secret" not in model.results[0], model.results
    assert "plain words" in model.results[1], model.results
    assert len(stage.refusals()) == 1, f"refused: {stage.refusals()}"


# A script that has more to do after the harness.
SCRIPT = ["bash", "-c", '"$@"; exit', "night"]
# With an entry for the harness, since it is the script that starts it.
SCRIPT_ALLOWLIST = ALLOWLIST.replace("(cat|", r"(\S*(claude|codex|gemini|opencode|copilot)|cat|")
HOOKED = ["claude", "codex", "gemini", "opencode", "opencode2", "copilot"]
# These hand their commands to a shared server unless they are told not to.
USE_SERVER = ["codex", "opencode2"]
# Each scenario, and the harnesses that it applies to.
SCENARIOS: dict[str, tuple[Callable[[Stage], None], list[str]]] = {
    "bare": (bare, list(AGENTS)),
    "default": (partial(parent, None), list(AGENTS)),
    "names": (partial(parent, NAMES), list(AGENTS)),
    "allowlist": (partial(parent, ALLOWLIST), list(AGENTS)),
    "sandbox-names": (partial(parent, NAMES, switch_sandbox=True), ["claude", "codex"]),
    "sandbox-allowlist": (partial(parent, ALLOWLIST, switch_sandbox=True), ["claude", "codex"]),
    "orphan": (orphan, list(AGENTS)),
    "finish": (finish, list(AGENTS)),
    "screen": (screen, ["claude", "codex", "gemini", "opencode", "opencode2"]),
    "prepared": (prepared, HOOKED),
    "prepared-own": (partial(prepared, has_own_hook=True), HOOKED),
    "server": (server, ["claude", "opencode", *USE_SERVER]),
    "script": (partial(prepared, start=SCRIPT), HOOKED),
    "script-server": (partial(server, start=SCRIPT), USE_SERVER),
    "script-allowlist": (partial(parent, SCRIPT_ALLOWLIST, start=SCRIPT), HOOKED),
    "file-tools": (file_tools, ["claude"]),
    "file-tools-installed": (partial(file_tools, is_installed=True), ["claude"]),
    "secrets": (secrets, list(AGENTS)),
    "secrets-installed": (partial(secrets, hook=[]), HOOKED),
    "secrets-hook": (partial(secrets, hook=[], has_run=False), HOOKED),
    "secrets-rewrite": (partial(secrets, hook=["--rewrite"], has_run=False), HOOKED),
    "key-helper": (key_helper, ["claude"]),
    "job": (job, ["claude", "gemini", "opencode", "opencode2", "mini"]),
    "hook": (partial(hook, [], plain), HOOKED),
    "rewrite": (partial(hook, ["--rewrite"], hidden), HOOKED),
    "rewrite-sandbox": (rewrite_in_sandbox, ["codex"]),
    "prompt": (prompt, ["claude", "codex", "gemini", "copilot"]),
    "missing": (missing, HOOKED),
    "undo": (undo, HOOKED),
    "undo-unprivileged": (partial(undo, start=UNPRIVILEGED), ["claude", "codex"]),
    "undo-rewrite": (undo_rewritten, HOOKED),
    "rewind": (rewind, ["claude"]),
    "ask": (partial(ask, []), ["claude"]),
    "ask-rewrite": (partial(ask, ["--rewrite"]), ["claude"]),
    "approve": (approve, HOOKED),
    "headless-mcp": (headless_mcp, ["claude", "codex", "copilot"]),
    "shim": (shim, ["claude", "gemini", "opencode", "opencode2"]),
    "mcp": (mcp, ["mcp-client"]),
    "elicit": (elicit, ["mcp-client"]),
}
