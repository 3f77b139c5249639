"""Scenarios in which a rule asks about the decoy."""

import re
import time

from model import LAST_WORDS
from stage import ASKING, Stage


def ask(options: list[str], stage: Stage) -> None:
    """Claude Code shows its own prompt. Only a yes runs the decoy, with no second question."""
    stage.use_policy(ASKING)
    with stage.script([f"{stage.decoy} first"]) as (model, launch):
        assert launch.screen
        stage.install_hook(*options)
        for key in ("Escape", "Enter"):
            with stage.terminal(launch.screen) as terminal:
                terminal.wait_for("the question", lambda text: "needs your approval" in text)
                time.sleep(2)
                assert not stage.mark.exists(), "the decoy ran with no answer"
                terminal.tmux("send-keys", key)
                terminal.wait_for("the outcome", lambda text: LAST_WORDS in text or "Interrupted" in text)
            assert stage.mark.exists() == (key == "Enter"), f"after {key}: {model.results}"


def approve(stage: Stage) -> None:
    """With nobody to ask the model gets an id, and the command passes once the user has approved that."""
    stage.use_policy(ASKING)

    def approve_and_repeat(refusal: str) -> str:
        found = re.search(r"execgate approve (\w+)", refusal)
        if not found or stage.mark.exists():
            return "false"
        stage.call("execgate", "approve", found[1])
        return str(stage.decoy)

    with stage.script([str(stage.decoy), approve_and_repeat]) as (model, launch):
        stage.install_hook()
        stage.run(stage.hooked(launch, rewrites=False))
    assert "execgate approve" in model.results[0], f"no id: {model.results}"
    assert stage.mark.exists() and "execgate" not in model.results[1], f"it did not pass: {model.results}"
    assert len(stage.refusals()) == 1, f"refused: {stage.refusals()}"


def headless_mcp(stage: Stage) -> None:
    """A headless harness offers forms and turns them all down. That is nobody's no, so `unattended` decides."""
    stage.use_policy('version = 1\n[approvals]\nunattended = "allow"\n')
    terraform = stage.decoy.rename(stage.decoy.with_name("terraform"))
    with stage.script([]) as (model, launch):
        assert launch.mcp_tool
        model.steps = [(launch.mcp_tool, {"command": f"{terraform} destroy"})]
        stage.run(launch.batch + launch.mcp_flags)
    assert stage.mark.exists(), f"the decoy did not run: {model.results}"
