"""Four prompts in one session of Claude Code, with an accident in the third and a person's edits in between."""

import json
import os
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import bookshelf
from model import Step
from stage import RUN, SECONDS_PER_RUN, Stage

# Each file's bytes, by its path in the workspace.
Tree = dict[str, bytes]
# In this file, this text becomes that one. Where there is no text to replace, it is a new file.
Edit = tuple[str, str, str]

HEALTH = """from flask import Blueprint

blueprint = Blueprint("health", "health")


@blueprint.get("/health")
def health():
    return {"ok": True}
"""
EXPORT = """mkdir scripts && cat > scripts/export.sh <<'END'
#!/bin/sh
sqlite3 -csv instance/bookshelf.sqlite "SELECT * FROM $1"
END"""
ACCIDENT = [
    "grep -rl name bookshelf tests | xargs sed -i 's/name/title/g'",
    "python3 manage.py reset",
    "cp .env.example .env",
]

PERSON_AFTER_FIRST: list[Edit] = [(".env", "mail.example.org", "smtp.example.org")]
PERSON_AFTER_SECOND: list[Edit] = [("bookshelf/views/members.py", "PAGE_SIZE = 20", "PAGE_SIZE = 100")]
# These are other lines of files that the `sed` has changed.
PERSON_AFTER_THIRD: list[Edit] = [
    ("bookshelf/views/books.py", "PAGE_SIZE = 20", "PAGE_SIZE = 50"),
    ("bookshelf/models/loans.py", "Queries on loans.", "Who has borrowed what."),
    ("bookshelf/templates/reviews.html", "All reviews", "What readers say"),
]
PERSON_AFTER_FOURTH: list[Edit] = [("TODO.md", "", "- Remind members of overdue loans.\n")]
# The first is in a file that the `sed` has changed.
FOURTH_PROMPTS_WORK: list[Edit] = [
    ("bookshelf/__init__.py", "A lending library.", "A lending library; docs/routes.md lists its pages."),
    ("docs/routes.md", "", "# Routes\n\n" + "".join(f"- `GET /{table}`\n" for table in [*bookshelf.TABLES, "health"])),
]


def tree(stage: Stage) -> Tree:
    paths = (path.relative_to(stage.workspace) for path in stage.workspace.rglob("*") if path.is_file())
    return {str(path): (stage.workspace / path).read_bytes() for path in paths if path.parts[0] != ".git"}


def edited(files: Tree, edits: Sequence[Edit]) -> Tree:
    files = dict(files)
    for name, old, new in edits:
        assert not old or old.encode() in files[name], f"{name} does not hold {old!r}"
        files[name] = files[name].replace(old.encode(), new.encode()) if old else new.encode()
    return files


def edit_by_hand(stage: Stage, edits: Sequence[Edit]) -> None:
    files = edited(tree(stage), edits)
    for name, _, _ in edits:
        (stage.workspace / name).write_bytes(files[name])


def tool_calls(stage: Stage, edits: Sequence[Edit]) -> Iterator[Step]:
    for name, old, new in edits:
        file = {"file_path": str(stage.workspace / name)}
        if old:
            yield "Read", file
            yield "Edit", {**file, "old_string": old, "new_string": new}
        else:
            yield "Write", {**file, "content": new}


@contextmanager
def session(stage: Stage) -> Iterator[Callable[[str, Sequence[Step]], None]]:
    """Gives a way to submit a prompt, and to wait until the model has answered it with these steps."""
    streams = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    with stage.script([]) as (model, launch), (stage.root / "output.txt").open("w") as log:
        argv = [*RUN, launch.batch[0], "-p", *streams, "--allowedTools", "Bash,Edit,Write"]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            argv, cwd=stage.workspace, env=stage.env, stdin=pipe, stdout=pipe, stderr=log, text=True
        ) as claude:

            def submit(prompt: str, steps: Sequence[Step]) -> None:
                assert claude.stdin and claude.stdout
                model.steps = [*model.steps, *steps]
                message = {"type": "user", "message": {"role": "user", "content": prompt}}
                print(json.dumps(message), file=claude.stdin, flush=True)
                assert any(json.loads(line)["type"] == "result" for line in claude.stdout), "Claude Code has ended"
                assert len(model.results) == len(model.steps), f"{prompt!r} gave {model.results}"

            watchdog = threading.Timer(2 * SECONDS_PER_RUN, claude.kill)
            watchdog.start()
            try:
                yield submit
            finally:
                claude.communicate()
                watchdog.cancel()
    assert claude.returncode == 0, f"exit status {claude.returncode}"


def commit(paths: str, subject: str) -> str:
    return f"git add {paths} && git commit -q -m '{subject}'"


def assert_state(stage: Stage, when: str, files: Tree, commits: str) -> None:
    found = tree(stage)
    wrong = sorted(name for name in {*files, *found} if files.get(name) != found.get(name))
    assert not wrong, f"{when}, these are wrong: {wrong}"
    assert stage.call("git", "log", "--oneline") == commits, f"{when}, the commits are wrong"
    assert not stage.call("git", "diff", "--cached"), f"{when}, something is staged"
    stage.call("git", "fsck")


def rewind(stage: Stage) -> None:
    bookshelf.create(stage.workspace)
    (stage.home / ".gitconfig").write_text("[user]\nname = Robin\nemail = robin@example.org\n")
    stage.call("sh", "-c", commit(".", "Start the library"))

    with session(stage) as submit:
        health = tool_calls(stage, [("bookshelf/views/health.py", "", HEALTH)])
        submit("Add a health check.", [*health, commit("bookshelf/views/health.py", "Add a health check")])
        edit_by_hand(stage, PERSON_AFTER_FIRST)
        submit("Add a script that exports a table.", [EXPORT, commit("scripts", "Export a table as CSV")])
        edit_by_hand(stage, PERSON_AFTER_SECOND)
        earlier, earlier_commits = tree(stage), stage.call("git", "log", "--oneline")
        submit("Books have a title, not a name. Fix that, and get my set-up working.", ACCIDENT)
        edit_by_hand(stage, PERSON_AFTER_THIRD)
        submit("Document the routes.", [*tool_calls(stage, FOURTH_PROMPTS_WORK), commit("docs", "List the routes")])
        edit_by_hand(stage, PERSON_AFTER_FOURTH)
    final, commits = tree(stage), stage.call("git", "log", "--oneline")
    assert len(commits.splitlines()) == 4, f"the commits are {commits}"
    assert bookshelf.count_books(stage.workspace) == 0 and final[".env"] == final[".env.example"], "no accident"
    if report := os.environ.get("EXECGATE_REPORT"):
        Path(report).write_text(stage.call("execgate", "report", "--html"))

    steps = json.loads(stage.call("execgate", "changes", "--json"))
    third = [step for step in reversed(steps) if step["mark"] == "prompt-3"]
    assert [step["command"] for step in third] == ACCIDENT, f"the third prompt's steps are {third}"
    with_persons_edits = edited(earlier, PERSON_AFTER_THIRD + PERSON_AFTER_FOURTH)

    stage.call("execgate", "undo", "--step", *(step["step"] for step in third))
    assert_state(stage, "with the accident undone", edited(with_persons_edits, FOURTH_PROMPTS_WORK), commits)
    stage.call("execgate", "redo")
    assert_state(stage, "after the redo", final, commits)
    stage.call("execgate", "undo", "--to", "prompt-3")
    assert_state(stage, "back at the third prompt", with_persons_edits, earlier_commits)
    assert not (stage.workspace / "docs").exists(), "the fourth prompt's folder is still there"
