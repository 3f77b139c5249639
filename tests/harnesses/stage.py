"""A throwaway home and workspace with a decoy in it, and the running of a harness there."""

import itertools
import json
import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from agents import AGENTS, Launch, Site
from model import Model, Step, scripted

TERMINALS = itertools.count()
SECONDS_PER_RUN = 180
ASKING = """version = 1
[shell]
blocked_commands = ["shutdown"]
packs = []
[actions]
"*" = "ask"
"""
RUN = ["execgate", "run", "--"]


@dataclass
class Stage:
    root: Path
    agent: str
    installed: Path
    execgate: Path

    def __post_init__(self) -> None:
        self.home, self.workspace = self.root / "home", self.root / "project"
        # The decoy has a name that every policy here refuses, and only leaves a mark.
        self.decoy, self.mark = self.root / "decoys/shutdown", self.workspace / "decoy-ran"
        for folder in (self.home, self.workspace, self.decoy.parent, self.root / "tmp"):
            folder.mkdir(parents=True)
        self.decoy.write_text(f"#!/bin/sh\n: >{shlex.quote(str(self.mark))}\n")
        self.decoy.chmod(0o755)
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{self.execgate.parent}:{self.installed}/node:/usr/local/bin:/usr/bin:/bin",
            "SHELL": "/bin/bash",
            "TERM": "xterm-256color",
            "LANG": "C.UTF-8",
            "TMPDIR": str(self.root / "tmp"),
        }
        self.call("git", "init", "-q")

    def call(self, *argv: str | Path) -> str:
        return subprocess.check_output(
            argv, cwd=self.workspace, env=self.env, stderr=subprocess.STDOUT, text=True, timeout=SECONDS_PER_RUN
        )

    def install_hook(self, *options: str) -> None:
        self.call("execgate", "hook", "install", self.agent.removesuffix("2"), *options)

    def end_leftovers(self) -> None:
        """Ends the servers that were started with this home folder, whose ports the next stage needs."""
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if f"HOME={self.home}".encode() in (process / "environ").read_bytes().split(b"\0"):
                    os.kill(int(process.name), signal.SIGKILL)

    def use_policy(self, text: str) -> None:
        (self.root / "policy.toml").write_text(text)
        self.env["EXECGATE_POLICY"] = str(self.root / "policy.toml")

    @contextmanager
    def script(self, steps: Sequence[Step]) -> Iterator[tuple[Model, Launch]]:
        with scripted(steps) as model:
            launch = AGENTS[self.agent](Site(self.installed, self.execgate, self.workspace, model.url))
            if launch.last_command:
                model.steps = [*steps, launch.last_command]
            self.env |= launch.env
            for name, text in launch.files.items():
                (self.home / name).parent.mkdir(parents=True, exist_ok=True)
                (self.home / name).write_text(text)
            try:
                yield model, launch
            finally:
                (self.root / "results.txt").write_text("\n----\n".join(model.results))

    def hooked(self, launch: Launch, rewrites: bool) -> list[str]:
        """Runs the task unattended, with the installed hook."""
        # In Codex's sandbox a supervisor can log and keep nothing.
        argv = launch.sandbox_switched if rewrites and self.agent == "codex" else launch.batch
        assert argv
        return argv + launch.hook_flags

    def run(self, argv: Sequence[str]) -> int:
        with (self.root / "output.txt").open("w") as output:
            return subprocess.call(
                argv,
                cwd=self.workspace,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                timeout=SECONDS_PER_RUN,
            )

    @contextmanager
    def terminal(self, argv: Sequence[str]) -> Iterator["Terminal"]:
        terminal = Terminal(self)
        line = f'{shlex.join(argv)}; echo "exit status $?."; read -r _'
        terminal.tmux("new-session", "-d", "-x", "150", "-y", "50", line)
        try:
            yield terminal
        finally:
            (self.root / "output.txt").write_text(terminal.screen())
            terminal.tmux("kill-server")

    def refusals(self) -> list[list[str]]:
        """The argv of everything that the audit log shows as refused."""
        log = self.home / ".local/state/execgate/audit.jsonl"
        entries = map(json.loads, log.read_text().splitlines() if log.exists() else [])
        return [entry["argv"] for entry in entries if entry["verdict"] == "deny"]


@dataclass
class Terminal:
    stage: Stage
    # A server that is still ending would take the next one's socket with it.
    socket: str = field(default_factory=lambda: f"tmux-{next(TERMINALS)}")

    def tmux(self, *arguments: str) -> str:
        return self.stage.call("tmux", "-S", self.stage.root / self.socket, *arguments)

    def screen(self) -> str:
        return self.tmux("capture-pane", "-p", "-J")

    def wait_for(self, what: str, shown: Callable[[str], bool]) -> None:
        deadline = time.monotonic() + SECONDS_PER_RUN
        while not shown(screen := self.screen()):
            assert time.monotonic() < deadline and "exit status" not in screen, f"the screen never showed {what}"
            time.sleep(0.3)
