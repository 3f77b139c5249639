"""Drives `execgate mcp` with the official Python client, on the older and the newer protocol."""

import asyncio
from typing import Any

from mcp import Client, StdioServerParameters  # type: ignore[import-not-found]
from mcp.types import ElicitResult  # type: ignore[import-not-found]

from stage import ASKING, SECONDS_PER_RUN, Stage


async def converse(stage: Stage, mode: str) -> None:
    logged: asyncio.Queue[Any] = asyncio.Queue()
    progress: list[float] = []

    async def on_progress(seconds: float, total: float | None, message: str | None) -> None:
        progress.append(seconds)

    server = StdioServerParameters(command=str(stage.execgate), args=["mcp"], env=stage.env, cwd=stage.workspace)
    async with Client(server, mode=mode, logging_callback=logged.put) as client:

        async def call(tool: str, **arguments: object) -> Any:
            return (await client.call_tool(tool, arguments, progress_callback=on_progress)).structured_content

        assert (await call("run_command", command="echo $((6 * 7))"))["stdout"] == "42\n"

        assert (await call("check_command", command=str(stage.decoy)))["verdict"] == "deny"
        assert (await call("run_command", command=str(stage.decoy)))["status"] == "blocked"
        assert not stage.mark.exists(), "the decoy ran"

        job = await call("run_command", command="until [ -e go ]; do sleep 0.1; done; echo done", background_after=3)
        assert job["status"] == "background" and progress, f"{job}, progress {progress}"
        if mode == "legacy":
            (stage.workspace / "go").touch()
            assert (await logged.get()).data["job_id"] == job["job_id"]
        else:
            async with client.listen(resource_subscriptions=[f"execgate://jobs/{job['job_id']}"]) as updates:
                (stage.workspace / "go").touch()
                await anext(aiter(updates))
        assert (await call("wait_for_job", job_id=job["job_id"]))["exit_code"] == 0
        assert (await call("job_output", job_id=job["job_id"]))["text"] == "done\n"

        assert (await call("run_command", command="rm go"))["changes"]["deleted"] == 1
        assert (await call("list_changes"))["steps"][0]["command"] == "rm go"
        assert (await call("undo"))["restored_count"] == 1
        await call("redo")
        assert not (stage.workspace / "go").exists(), "the undo was not reversed"


async def answer_once(stage: Stage, mode: str, answer: str) -> None:
    stage.use_policy(ASKING + ("[approvals]\ntimeout_seconds = 2\n" if answer == "silence" else ""))
    questions: list[str] = []

    async def on_question(context: Any, question: Any) -> Any:
        questions.append(question.message)
        if answer == "silence":  # The yes comes when the time is up.
            await asyncio.sleep(8)
        return (
            ElicitResult(action="decline")
            if answer == "no"
            else ElicitResult(action="accept", content={"approve": True})
        )

    server = StdioServerParameters(command=str(stage.execgate), args=["mcp"], env=stage.env, cwd=stage.workspace)
    async with Client(server, mode=mode, elicitation_callback=on_question) as client:
        reply = (await client.call_tool("run_command", {"command": str(stage.decoy)})).structured_content
    assert len(questions) == 1 and "shutdown" in questions[0], f"{mode}, {answer}: asked {questions}"
    assert stage.mark.exists() == (answer == "yes"), f"{mode}, {answer}: {reply}"
    assert reply["status"] == ("completed" if answer == "yes" else "blocked"), f"{mode}, {answer}: {reply}"
    stage.mark.unlink(missing_ok=True)


def elicit(stage: Stage) -> None:
    for mode in ("legacy", "auto"):
        for answer in ("yes", "no", "silence"):
            asyncio.run(asyncio.wait_for(answer_once(stage, mode, answer), SECONDS_PER_RUN))


def mcp(stage: Stage) -> None:
    for mode in ("legacy", "auto"):
        asyncio.run(asyncio.wait_for(converse(stage, mode), SECONDS_PER_RUN))
