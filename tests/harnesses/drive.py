"""Runs the scenarios and prints a table. `tests/harnesses/run` starts it with no network but loopback."""

import argparse
import shutil
import socket
import sys
import tempfile
from pathlib import Path

from agents import AGENTS
from scenarios import SCENARIOS
from stage import Stage

ROWS = [*AGENTS, "mcp-client"]


def attempt(agent: str, scenario: str, installed: Path, execgate: Path) -> str:
    play, agents = SCENARIOS[scenario]
    if agent not in agents:
        return "-"
    # Not under the temp folder, which harnesses' sandboxes and allowlists treat differently.
    root = Path(tempfile.mkdtemp(prefix=f"{agent}-{scenario}-", dir=installed / "runs"))
    stage = Stage(root, agent, installed, execgate)
    try:
        play(stage)
    except Exception as error:  # noqa: BLE001 - the other cells are still worth filling
        print(f"{agent} {scenario}: FAILED, see {root}: {error!r}", file=sys.stderr)
        return "FAILED"
    finally:
        stage.end_leftovers()
    shutil.rmtree(root, ignore_errors=True)
    print(f"{agent} {scenario}: ok", file=sys.stderr)
    return "ok"


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("installed", type=Path)
    parser.add_argument("execgate", type=Path)
    parser.add_argument("only", nargs="*", help=f"any of: {', '.join([*ROWS, *SCENARIOS])}")
    args = parser.parse_args()
    if unknown := set(args.only) - {*ROWS, *SCENARIOS}:
        parser.error(f"no such harness or scenario: {', '.join(unknown)}")
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        parser.error("the network has more than loopback; start this with tests/harnesses/run")
    agents = [name for name in ROWS if name in args.only] or ROWS
    scenarios = [name for name in SCENARIOS if name in args.only] or list(SCENARIOS)
    (args.installed / "runs").mkdir(exist_ok=True)

    rows = [[agent, *(attempt(agent, name, args.installed, args.execgate) for name in scenarios)] for agent in agents]
    for row in [["", *scenarios], ["---"] * (len(scenarios) + 1), *rows]:
        print("|", " | ".join(row), "|")
    cells = [cell for row in rows for cell in row]
    print(f"{cells.count('ok')} passed, {cells.count('FAILED')} failed")
    return 1 if "FAILED" in cells else 0


if __name__ == "__main__":
    sys.exit(main())
