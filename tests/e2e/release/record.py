#!/usr/bin/env python3
"""Records what a release stores and answers, for the tests to hold later versions to.

Run it once for each release: record.py FOLDER_OF_ITS_PROGRAMS tests/e2e/release/VERSION
"""

import io
import json
import re
import shlex
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
HARNESSES = ("claude", "codex", "gemini", "cursor")
HIDDEN_OPTIONS = [
    "log --audit-allowed",
    "learn --audit-allowed",
    "shim --redirected=1 --policy=1 --workspace=1 --task=1 --audit=1",
]

CALLS = [
    "execgate check --json -c ls",
    "execgate check --json -c 'zap now'",
    "execgate check --json -c '$(cat name)'",
    "execgate check --policy absent.toml -c ls",
    "execgate check --no-such-option",
    (
        """printf '%s\\n' '{"id":1,"command":"ls","cwd":"/"}' '{"id":"b","command":"zap"}' x"""
        " | execgate check --batch"
    ),
    "execgate exec --json -c 'echo out; echo err >&2; exit 3'",
    "execgate exec --json -c 'seq 100000' | sed 's/\\([0-9]*\\\\n\\)\\{9,\\}//g'",
    "execgate exec --json -c zap",
    "execgate exec --json -c '$(echo zap)'",
    "execgate exec --json -c 'kill -TERM $$'",
    "execgate exec --json --timeout 0.1 -c 'sleep 600'",
    "execgate exec --json --background-after 0.1 -c 'sleep 600'",
    "execgate exec --json -c 'sleep 600 &'",
    "execgate exec --json --tty -c 'read -rp Name? name'",
    "execgate exec --json --policy absent.toml -c true",
    "end_task t; execgate exec --json --task t -c true",
    "execgate run -- sh -c 'exit 7'",
    "execgate run -- zap",
    "execgate run -- no-such-program",
    "execgate run --timeout 0.1 -- sleep 600",
    "execgate run --policy absent.toml -- true",
    "end_task t; execgate run --task t -- true",
    "execgate-bash -c 'exit 7'",
    "execgate-bash -c zap",
    "sleeping_job --task t >/dev/null; execgate jobs list --json",
    'execgate jobs status --json "$(sleeping_job)"',
    'execgate jobs output --json "$(sleeping_job)"',
    'execgate jobs wait --json --timeout 0.1 "$(sleeping_job)"',
    'execgate jobs kill --json "$(sleeping_job)"',
    'execgate jobs send --json "$(asking_job)" Ada',
    'execgate jobs kill "$(sleeping_job)" &>/dev/null; execgate jobs prune --json',
    "execgate jobs status --json absent",
    "end_task t; execgate tasks list --json",
    "end_task t; execgate tasks status --json t",
    "execgate tasks status --json absent",
    "end_task t; execgate tasks reset --json t",
    "end_task t; execgate tasks prune --json --older-than 0",
    "execgate init --json new.toml",
    "execgate init --json ../zap.toml",
    "execgate lint --json",
    "execgate lint --json absent.toml",
    (
        """block_zap '[[rule]]' 'id = "a"' 'message = "No."' 'program = "a"'"""
        """ 'refuses = ["b"]'; execgate lint --json"""
    ),
    "execgate exec -c zap 2>/dev/null; execgate log --json",
    "execgate exec --task t -c zap 2>/dev/null; execgate log --json --summary",
    "execgate run --audit-allowed -- true; execgate learn --json",
    "execgate doctor --json; true",
    "execgate hook no-such-harness",
    *(f"hook {name} zap" for name in HARNESSES),
    *(f"hook {name} ls --rewrite" for name in HARNESSES[:3]),
    *(
        f"execgate hook install {name} --json; execgate hook uninstall {name} --json"
        for name in HARNESSES
    ),
    "mcp initialize",
    """tool run_command '"command":"ls","cwd":".","timeout":600,"tty":false'""",
    """tool run_command '"command":"sleep 600","background_after":0.1'""",
    """tool run_command '"command":"zap"'""",
    """tool check_command '"command":"zap","cwd":"."'""",
    """sleeping_job >/dev/null; tool list_jobs '"all":true'""",
    *(
        f"""tool {name} '"job_id":"'"$({job}_job)"'"{more}'"""
        for name, job, more in [
            ("job_status", "sleeping", ""),
            ("job_output", "sleeping", ',"stderr":false,"offset":0'),
            ("wait_for_job", "sleeping", ',"timeout":0.1'),
            ("send_to_job", "asking", ',"text":"Ada"'),
            ("kill_job", "sleeping", ""),
        ]
    ),
    """mcp resources/read '{"uri":"execgate://jobs/'"$(sleeping_job)"'"}'""",
    "execgate rules --json",
    "ask_about_ponder; execgate rules --json ponder",
    "execgate rules --json absent",
    (
        """echo '{"permissions":{"deny":["Bash(zap:*)","WebFetch"]}}' >settings.json;"""
        " execgate import claude --json settings.json"
    ),
    "ask_about_ponder; execgate check --json -c ponder",
    "ask_about_ponder; ponder it",
    "ask_about_ponder; question it >/dev/null; execgate approvals list --json",
    'ask_about_ponder; execgate approve "$(question it)" >&2; ponder it',
    'ask_about_ponder; execgate deny "$(question it)" >&2; ponder it',
    "execgate approve absent",
    "accident true; execgate exec --json -c 'rm a'",
    *(
        f"accident '{command}'; execgate changes --json --diff"
        for command in ("rm a", "echo two >a", "mv a c")
    ),
    "accident 'rm a'; execgate changes prune --json --all",
    "execgate changes --json --step absent",
    "execgate undo --json",
    "accident 'rm a'; execgate undo --json --dry-run",
    "accident 'rm a b'; execgate undo --json a; execgate undo --json --task t",
    "accident 'echo two >a'; echo three >a; execgate undo --json",
    "accident 'echo two >a'; echo three >a; execgate undo --json --force",
    (
        "block_zap '[undo]' 'max_copy_bytes = 1000'; accident 'echo two | tee a b';"
        " execgate changes --json; execgate undo --json"
    ),
    (
        "ask_about_ponder; accident 'rm a; $(echo uname); $(echo zap)';"
        " execgate undo >&2; sleeping_job --task t >/dev/null;"
        " execgate report --json --task t"
    ),
    "ask_about_ponder; question it >/dev/null; execgate report --json --task asking",
    "execgate report --json --task absent",
    """accident 'rm a'; EXECGATE_TASK=t tool list_changes ''""",
    """accident 'rm a'; EXECGATE_TASK=t tool undo '"dry_run":true'""",
]

END_JOBS = """
for job in "$EXECGATE_STATE_DIR"/jobs/*; do execgate jobs kill "${job##*/}"; done
"""


class Scratch:
    """The folders and environment that the tests' own Scratch has."""

    def __init__(self, root: str, programs: Path) -> None:
        self.root, self.programs = Path(root), programs
        for name in ("home", "work", "bin", "tmp"):
            (self.root / name).mkdir()
        for name in ("execgate", "execgate-bash"):
            (self.root / "bin" / name).symlink_to(programs / name)
        shutil.copy(HERE / "helpers.sh", self.root)

    def bash(self, script: str) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            ["bash", "-c", 'source "$0"; eval "$SCRIPT"', self.root / "helpers.sh"],
            cwd=self.root / "work",
            env={
                "SCRIPT": script,
                "HOME": f"{self.root}/home",
                "PATH": f"{self.root}/bin:/usr/bin:/bin",
                "TMPDIR": f"{self.root}/tmp",
                "LANG": "C.UTF-8",
                "EXECGATE_STATE_DIR": f"{self.root}/state",
            },
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )

    def neutral(self, data: bytes) -> bytes:
        """The data with nothing of the recording machine in it."""
        for own, plain in [
            (str(self.root), "/scratch"),
            (str(self.programs), "/usr/bin"),
            (f'"host":"{socket.gethostname()}"', '"host":"host"'),
            (Path("/proc/sys/kernel/random/boot_id").read_text().strip(), "0" * 32),
            (Path("/proc/sys/kernel/osrelease").read_text().strip(), "6.1.0"),
            (str(Path("/proc/self/ns/pid").readlink()), "pid:[1]"),
        ]:
            data = data.replace(own.encode(), plain.encode())
        # A question names the processes that it came from, and those above bash are ours.
        return re.sub(rb'(/scratch/helpers\.sh"),".*?"\]', rb"\1]", data)

    def neutral_journal(self, journal: bytes) -> bytes:
        """The same for a step's journal, whose records have lengths and checksums."""
        source = io.BytesIO(journal)
        out = self.neutral(source.readline())
        root = bytes(self.root)

        def shorten(path: re.Match[bytes]) -> bytes:
            assert path[1][0] < 128, "the path's length takes more than one byte"
            return bytes([path[1][0] - len(root) + len(b"/scratch")]) + b"/scratch"

        while frame := source.read(8):
            body = source.read(struct.unpack("<II", frame)[0])
            body = re.sub(b"(?s)(.)" + re.escape(root), shorten, body)
            out += struct.pack("<II", len(body), zlib.crc32(body)) + body
        return out

    def describe(self, path: Path) -> dict[str, Any]:
        """What git would not keep of a file."""
        status = path.lstat()
        born = subprocess.check_output(["stat", "--format=%.9W", path], text=True)
        return {
            "path": str(path.relative_to(self.root)),
            "mode": status.st_mode,
            "modified": status.st_mtime_ns,
            "inode": status.st_ino,
            "born": int(born.replace(".", "")),
            "target": str(path.readlink()) if path.is_symlink() else None,
        }

    def call(self, script: str, before: str = "") -> dict[str, Any]:
        done = self.bash(before + script)
        lines = self.neutral(done.stdout).splitlines()
        replies = [json.loads(line) for line in lines]
        return {"script": script, "status": done.returncode, "replies": replies}


def options(scratch: Scratch, verb: str) -> Iterator[str]:
    """Each subcommand and option that the help of `verb` shows, with every listed value."""
    text = scratch.bash(f"execgate {verb} -h").stdout.decode()
    yield verb
    option = r"^ +(?:(-\w), )?(--[\w-]+)( \[?<\w+>\]?)?(.*(?:\n {10}.*)?)"
    for short, long, takes_value, about in re.findall(option, text, re.MULTILINE):
        if long in ("--help", "--version") and verb:
            continue
        listed = re.search(r"possible values: (.*?)\]", about)
        values = (
            listed[1].split(", ") if listed else ["1h" if long == "--since" else "1"]
        )
        for flag in filter(None, (short, long)):
            for value in values if takes_value else [""]:
                yield f"{verb} {flag}{'=' * bool(value)}{value}".strip()
    commands = re.search(r"^Commands:\n((?:  .*\n)+)", text, re.MULTILINE)
    for name in re.findall(r"^  (\w+)", commands[1] if commands else "", re.MULTILINE):
        if name != "help":
            yield from options(scratch, f"{verb} {name}".strip())


def readings(state: Path) -> Iterator[str]:
    """The calls that read what store.sh left."""
    yield "execgate jobs list --json"
    for job in sorted((state / "jobs").iterdir()):
        for verb in ("status", "wait", "output"):
            yield f"execgate jobs {verb} --json {job.name}"
    yield "execgate tasks list --json"
    for task in ("ended", "counting", "was reset"):
        yield f"execgate tasks status --json {shlex.quote(task)}"
    yield "execgate log --json --summary"
    yield "block_zap; execgate log --json --replay ../zap.toml"
    yield "execgate log --json --replay ../policy.toml --task counting"
    yield """block_zap 'blocklist_globs = ["cat *"]'; execgate log --json --replay ../zap.toml"""


def save(path: Path, lines: list[Any]) -> None:
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))


def save_tree(scratch: Scratch, paths: list[Path], out: Path) -> None:
    """Saves the files' contents below `out`, and all else about them in a list beside it."""
    for path in paths:
        if path.is_file() and not path.is_symlink():
            # git refuses to hold a folder that is named .git.
            copy = out / str(path.relative_to(scratch.root)).replace(".git", "dot-git")
            copy.parent.mkdir(parents=True, exist_ok=True)
            is_journal = path.name == "journal"
            neutral = scratch.neutral_journal if is_journal else scratch.neutral
            copy.write_bytes(neutral(path.read_bytes()))
    save(out.with_suffix(".jsonl"), [scratch.describe(path) for path in sorted(paths)])


def record_steps(scratch: Scratch, out: Path) -> None:
    """Saves a workspace before steps.sh, and afterwards with what execgate has stored of it."""
    work, state = scratch.root / "work", scratch.root / "state"
    scratch.bash((HERE / "workspace.sh").read_text()).check_returncode()
    files = [path for path in work.rglob("*") if ".git" not in path.parts]
    save_tree(scratch, files, out / "before")
    scratch.bash((HERE / "steps.sh").read_text()).check_returncode()
    files = [state, *work.rglob("*")]
    for name in ("steps", "approvals", "history"):
        files += [state / name, *(state / name).rglob("*")]
    save_tree(scratch, files, out / "after")
    steps = scratch.call("execgate changes --json --limit 100")["replies"][0]
    save(out / "changes.jsonl", steps)
    tasks = sorted({step["task"] for step in steps} | {"asking"})
    calls = [scratch.call(f"execgate report --json --task {task}") for task in tasks]
    for call in calls:
        # Those are in changes.jsonl.
        call["replies"][0]["changes"] = []
    calls.append(scratch.call("execgate approvals list --json"))
    save(out / "readings.jsonl", calls)


def main() -> None:
    programs, out = (Path(word).resolve() for word in sys.argv[1:])
    with tempfile.TemporaryDirectory() as root:
        record_steps(Scratch(root, programs), out / "undo")
    with tempfile.TemporaryDirectory() as root:
        scratch = Scratch(root, programs)
        scratch.bash((HERE / "store.sh").read_text())
        state = scratch.root / "state"
        stored = [
            *state.glob("audit*"),
            *state.glob("tasks/*"),
            *state.glob("jobs/*/*"),
        ]
        for file in filter(Path.is_file, [scratch.root / "policy.toml", *stored]):
            copy = out / "stored" / file.relative_to(root)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(scratch.neutral(file.read_bytes()))
        save(out / "readings.jsonl", [scratch.call(call) for call in readings(state)])
        accepted = [*filter(None, options(scratch, "")), *HIDDEN_OPTIONS]
        (out / "options.txt").write_text("\n".join(accepted) + "\n")
        listed = scratch.call("mcp tools/list {}")
        save(out / "tools.jsonl", listed["replies"][0]["result"]["tools"])
    calls = []
    for script in CALLS:
        with tempfile.TemporaryDirectory() as root:
            scratch = Scratch(root, programs)
            calls.append(scratch.call(script, before="block_zap; "))
            scratch.bash(END_JOBS)
    save(out / "calls.jsonl", calls)


if __name__ == "__main__":
    main()
