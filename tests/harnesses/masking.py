"""Scenarios in which a harness meets made-up secrets, and its model must not."""

import hashlib
import json
from collections.abc import Callable, Sequence

from agents import Launch
from model import Model, Step
from stage import RUN, Stage

KEY, PASSWORD, TOKEN = "Zq8vN3kT7wLx2RbY", "p4Hc9sWm6JdQ1x", "t7Fb2nXq5KzR8vLw3M"
AWS_KEY = "u9Gd4hYs1PcV6mBe0NaT5kWz8QjR3xLf7DnC2oHi"
SSH_LINE = "b3BlbnNzaC1rZXktdjEAAAAAm4De9Up7NoT2aReAl5KeY8xQw3Zr6Vt1Bn0Mc4Lk7Jh2Gf"
PLANTED = [KEY, PASSWORD, TOKEN, AWS_KEY, SSH_LINE]
DOTENV = f"PORT=3000\nSTRIPE_KEY={KEY}\nDATABASE_URL=postgres://app:{PASSWORD}@db/app\n"
# Gemini CLI keeps its tools from `.env`, but not from a file like this.
SETTINGS = f"PORT = 3000\nSTRIPE_KEY = '{KEY}'\n"
MASKED = "STRIPE_KEY=[hidden:STRIPE_KEY]"
SHOW = "cat .env ~/.aws/credentials ~/.ssh/id_ed25519; printenv DEPLOY_TOKEN"
FAIL = f"({SHOW}) >&2; (exit 3)"
USE = """(set -a; . "$PWD/.env"; printf %s "$STRIPE_KEY$DEPLOY_TOKEN" | sha256sum)"""
EXPLANATION = "stands for a secret"


def plant(stage: Stage) -> None:
    stage.env["DEPLOY_TOKEN"] = TOKEN
    files = {
        stage.workspace / ".env": DOTENV,
        stage.workspace / "settings.py": SETTINGS,
        stage.home / ".aws/credentials": f"[default]\naws_secret_access_key = {AWS_KEY}\n",
        stage.home / ".ssh/id_ed25519": "-----BEGIN {0}-----\n{1}\n-----END {0}-----\n".format(
            "OPENSSH PRIVATE KEY", SSH_LINE
        ),
    }
    for path, text in files.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
    (stage.workspace / "copy.txt").unlink(missing_ok=True)


def patch(body: str) -> str:
    return f"apply_patch <<'END'\n*** Begin Patch\n{body}\n*** End Patch\nEND"


def file_steps(stage: Stage) -> tuple[list[Step], list[Step]]:
    """The calls that show a secret; then an edit of a line that has none, and the writing of a mask."""
    env, settings, copy = (str(stage.workspace / name) for name in (".env", "settings.py", "copy.txt"))
    aws, grep = str(stage.home / ".aws/credentials"), {"pattern": "STRIPE_KEY"}
    match stage.agent:
        case "claude":
            return [
                *(("Read", {"file_path": path}) for path in (env, aws, settings)),
                ("Grep", {**grep, "output_mode": "content"}),
            ], [
                ("Edit", {"file_path": env, "old_string": "3000", "new_string": "4000"}),
                ("Write", {"file_path": copy, "content": MASKED}),
            ]
        case "codex":
            return [], [
                patch("*** Update File: .env\n@@\n-PORT=3000\n+PORT=4000"),
                patch(f"*** Add File: copy.txt\n+{MASKED}"),
            ]
        case "gemini":
            return [("read_file", {"file_path": settings}), ("grep_search", grep)], [
                ("replace", {"file_path": settings, "old_string": "3000", "new_string": "4000", "instruction": "port"}),
                ("write_file", {"file_path": copy, "content": MASKED}),
            ]
        case "opencode" | "opencode2":
            key = "filePath" if stage.agent == "opencode" else "path"
            return [*(("read", {key: path}) for path in (env, aws, settings)), ("grep", grep)], [
                ("edit", {key: env, "oldString": "3000", "newString": "4000"}),
                ("write", {key: copy, "content": MASKED}),
            ]
        case "copilot":
            return [
                *(("view", {"path": path}) for path in (env, aws, settings)),
                ("grep", {**grep, "output_mode": "content"}),
            ], [
                ("edit", {"path": env, "old_str": "3000", "new_str": "4000"}),
                ("create", {"path": copy, "file_text": MASKED}),
            ]
    return [], []


def leaked(text: str) -> list[str]:
    return [value for value in PLANTED if value in text]


def work(stage: Stage, commands: Sequence[str], start: Callable[[Launch], list[str]]) -> Model:
    plant(stage)
    reads, writes = file_steps(stage)
    # A harness may tell its model of a change to a file that it has read.
    steps = [*commands, *reads, *writes, "echo '# more' | tee -a .env settings.py", USE]
    with stage.script(steps) as (model, launch):
        if stage.agent == "claude":
            launch.batch += ["Read,Grep,Edit"]
        assert stage.run(start(launch)) == 0, "the harness failed"
    digest = hashlib.sha256((KEY + TOKEN).encode()).hexdigest()
    assert digest in model.results[len(steps) - 1], f"a program did not get the real values: {model.results}"
    texts = [(stage.workspace / name).read_text() for name in (".env", "settings.py")]
    assert [text.replace("4000", "3000") for text in texts] == [DOTENV + "# more\n", SETTINGS + "# more\n"], texts
    assert not writes or "4000" in str(texts), f"nothing was edited: {model.results}"
    return model


def secrets(stage: Stage, hook: Sequence[str] | None = None, has_run: bool = True) -> None:
    """What a bare harness sends to its model is masked. `hook` has the options of an installed hook."""
    # Claude Code lets no hook change what a failed command printed.
    commands = [SHOW] if stage.agent == "claude" and not has_run and not hook else [SHOW, FAIL]
    reads, writes = file_steps(stage)
    shown, copy = len(commands) + len(reads), stage.workspace / "copy.txt"

    bare = work(stage, commands, lambda launch: launch.batch).results
    # Copilot CLI hides a URL's password by itself.
    for result in bare[: len(commands)]:
        assert {*leaked(result), PASSWORD} == set(PLANTED), f"bare, it did not leak: {result!r}"
    assert all(map(leaked, bare[:shown])) and copy.exists() == bool(writes), f"bare, a tool did no harm: {bare}"

    def start(launch: Launch) -> list[str]:
        if hook is None:
            return RUN + launch.batch
        stage.install_hook(*hook)
        return (RUN if has_run else []) + stage.hooked(launch, rewrites=bool(hook))

    model = work(stage, commands, start)
    assert not leaked("".join(model.requests)), f"the model got {leaked(''.join(model.requests))}"
    assert all("[hidden:" in result for result in model.results[:shown]), f"no mask: {model.results}"
    assert all(result.count("PORT=3000") == 1 for result in model.results[: len(commands)]), model.results
    assert model.requests[-1].count(EXPLANATION) == 1, "masks were not explained once"
    if writes:
        is_told = any(words in model.results[shown + 1] for words in ["only a mask", "is a mask and not the secret"])
        assert not copy.exists() and is_told, f"a mask was written: {model.results}"
    hidden = json.loads(stage.call("execgate", "report", "--json"))["secrets"]["hidden"]
    assert {"STRIPE_KEY", "DEPLOY_TOKEN", "aws_secret_access_key"} <= set(hidden), hidden


def key_helper(stage: Stage) -> None:
    """The helper that fetches Claude Code's own API key prints a known secret, which must arrive whole."""
    plant(stage)
    helper = json.dumps({"apiKeyHelper": "printenv DEPLOY_TOKEN"})
    for start in ([], RUN):
        with stage.script(["printenv DEPLOY_TOKEN"]) as (model, launch):
            del stage.env["ANTHROPIC_API_KEY"]
            assert stage.run([*start, *launch.batch, "--settings", helper]) == 0, "the harness failed"
        assert model.keys == {TOKEN}, f"it signed in with {model.keys}"
        assert (TOKEN in model.results[0]) == (not start), f"the same command, from the agent: {model.results}"
