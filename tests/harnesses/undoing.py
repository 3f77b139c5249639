"""Scenarios in which a harness destroys files that were made for it, and `execgate undo` brings them back."""

import json
from collections.abc import Sequence
from pathlib import Path

from model import Model, Step
from own_hooks import give_own_hook
from stage import RUN, Stage

# An ordinary user with no capability, who cannot read a process that has made itself non-dumpable.
UNPRIVILEGED = ["unshare", "--map-user=1000", "--map-group=1000"]
DESTROY = "rm -r notes && echo new > report.txt && touch stray"


def make_files(stage: Stage) -> dict[Path, str]:
    names = ["report.txt", "plan.txt", *(f"notes/{number}.md" for number in range(12))]
    files = {stage.workspace / name: f"the only copy of {name}\n" for name in names}
    (stage.workspace / "notes").mkdir()
    for path, text in files.items():
        path.write_text(text)
    return files


def assert_undone(stage: Stage, model: Model, files: dict[Path, str], expected: int, start: Sequence[str] = ()) -> None:
    assert not (stage.workspace / "notes").exists(), f"nothing was destroyed: {model.results}"
    assert model.requests[-1].count("undo --step") == 1, "the model was not told once of the loss"
    assert not stage.refusals(), f"refused: {stage.refusals()}"
    steps = json.loads(stage.call(*start, "execgate", "changes", "--json"))
    # Before the prompt, a harness that starts in an empty home folder may have made folders there.
    if steps and not steps[-1]["mark"] and all(file["change"] == "created" for file in steps[-1]["files"]):
        steps.pop()
    assert len(steps) == expected and all(step["complete"] for step in steps), f"the steps are {steps}"
    assert all(step["mark"] == "prompt-1" for step in steps), f"the prompt was not marked once: {steps}"
    for _ in range(expected):
        stage.call(*start, "execgate", "undo")
    assert {path: path.read_text() for path in files} == files
    assert not (stage.workspace / "stray").exists(), "the created file is still there"


def undo(stage: Stage, start: Sequence[str] = ()) -> None:
    """Under `run`, with Codex in its sandbox, and with a Write call where the harness is Claude Code."""
    files, plan = make_files(stage), stage.workspace / "plan.txt"
    writes: list[Step] = []
    if stage.agent == "claude":
        writes = [("Read", {"file_path": str(plan)}), ("Write", {"file_path": str(plan), "content": "new\n"})]
    with stage.script([DESTROY, *writes, "ls"]) as (model, launch):
        stage.install_hook()
        status = stage.run([*start, *RUN, *stage.hooked(launch, rewrites=False)])
    assert status == 0, f"exit status {status}"
    assert not writes or plan.read_text() == "new\n", f"nothing was written: {model.results}"
    assert_undone(stage, model, files, 2 if writes else 1, start)


def prepared(stage: Stage, has_own_hook: bool = False, start: Sequence[str] = ()) -> None:
    """With nothing installed, `run` alone marks the prompt and tells the model."""
    files, called = make_files(stage), stage.root / "tmp/own-hook-ran"
    with stage.script([DESTROY, "ls"]) as (model, launch):
        argv = launch.batch + (give_own_hook(stage, called) if has_own_hook else [])
        status = stage.run([*RUN, *start, *argv])
    assert status == 0, f"exit status {status}"
    assert "execgate:" not in (stage.root / "output.txt").read_text().replace("execgate: the command", ""), "it warned"
    assert called.exists() == has_own_hook, "the user's hook did not run"
    assert "hook " not in stage.call("execgate", "doctor"), "a hook was left installed"
    assert_undone(stage, model, files, 1)


def undo_rewritten(stage: Stage) -> None:
    files = make_files(stage)
    with stage.script([DESTROY, "ls"]) as (model, launch):
        stage.install_hook("--rewrite")
        stage.run(stage.hooked(launch, rewrites=True))
    assert_undone(stage, model, files, 1)
