"""A day's work on a Vite project, with no sleep, no tmux and no list of processes. `day` starts this."""

import socket
from pathlib import Path

from shell_tool import Reply, Shell, describe

# The first question whose words are on the screen gets these arguments of `jobs send`.
ANSWERS = {
    "Ok to proceed?": ["y"],
    "Project name:": ["demo"],
    "Select a framework:": ["--key", "enter"],
    "Select a variant:": ["--key", "enter"],
    "Add Vite DevTools?": ["--key", "enter"],
    "start now?": ["--key", "right", "enter"],
}
TEST = """
import { expect, test } from 'vitest'
test('the page is served', async () => {
  const page = await fetch(`http://127.0.0.1:${process.env.PORT}/`)
  expect(await page.text()).toContain('<title>demo</title>')
})
"""


def expect(what: str, holds: object, reply: Reply) -> None:
    if not holds:
        raise SystemExit(f"FAILED: {what}\n{describe(reply)}\n{reply}")
    print(f"ok: {what}")


def succeed(shell: Shell, command: str) -> Reply:
    reply = shell.run(command)
    expect(
        command.partition("\n")[0],
        reply["exit_code"] == 0 and not reply["denials"],
        reply,
    )
    return reply


def create_project(shell: Shell) -> None:
    reply = shell.run("npm create vite@9.4.1", "--tty")
    unasked = dict(ANSWERS)
    while reply["status"] == "background":
        question = next(
            (words for words in unasked if words in (reply["prompt"] or "")), ""
        )
        expect(f"it asks {reply['prompt']!r}", question, reply)
        shell.job("send", reply["job_id"], *unasked.pop(question))
        reply = shell.job("wait", reply["job_id"])
    expect(
        "the project is made",
        reply["exit_code"] == 0 and Path("demo/package.json").exists(),
        reply,
    )


def start_server(shell: Shell, port: int) -> str:
    reply = shell.run(
        "npm run dev -- --host 127.0.0.1 --strictPort --port $PORT",
        f"--until-port={port}",
    )
    expect("the dev server listens", reply["matched"], reply)
    return str(reply["job_id"])


def processes_here() -> list[str]:
    def is_here(process: Path) -> bool:
        try:
            return (process / "cwd").readlink().is_relative_to(Path.cwd() / "demo")
        except OSError:
            return False

    return [
        process.name for process in Path("/proc").glob("[0-9]*") if is_here(process)
    ]


def work(shell: Shell, port: int) -> None:
    create_project(shell)
    succeed(shell, f"cd demo && export PORT={port}")
    succeed(shell, "npm install --save-dev vitest@4.1.12")
    succeed(shell, f"cat > page.test.js <<'END'{TEST}END")
    server = start_server(shell, port)
    expect(
        "the tests pass",
        "1 passed" in (reply := succeed(shell, "npx vitest run"))["stdout"],
        reply,
    )

    shell.job("status", server)
    succeed(shell, "echo VITE_GREETING=hello > .env")
    reply = shell.job("wait", server, "--until=server restarted", "--timeout=60")
    expect(
        "only the new lines are read",
        reply["matched"] and "ready in" not in reply["stdout"],
        reply,
    )

    reply = shell.job("kill", server)
    expect(
        "the server ends",
        reply["status"] == "killed" and "restarted" not in reply["stdout"],
        reply,
    )
    start_server(shell, port)
    reply = succeed(shell, "npx vitest run")
    expect("the server runs until the task ends", processes_here(), reply)


def main() -> None:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    shell = Shell("day")
    try:
        work(shell, port)
    finally:
        shell.close()
    if left := processes_here():
        raise SystemExit(f"FAILED: these processes are left: {left}")
    print("ok: nothing is left running")


if __name__ == "__main__":
    main()
