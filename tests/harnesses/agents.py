"""How each harness is pointed at the scripted model, and started."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path


@dataclass
class Launch:
    # Runs the task unattended.
    batch: list[str]
    env: dict[str, str] = field(default_factory=dict)
    # Contents by path under the home folder.
    files: dict[str, str] = field(default_factory=dict)
    # Runs it in the full-screen interface.
    screen: list[str] | None = None
    # Runs it with nobody to answer the permission prompt, so that no command that writes may run.
    unapproved: list[str] | None = None
    # Like `batch`, with the harness's own sandbox switched the other way: on for Claude Code, off for Codex.
    sandbox_switched: list[str] | None = None
    # Added to `batch` or `unapproved` for a hook to be run.
    hook_flags: list[str] = field(default_factory=list)
    # Added to `batch` to give it `execgate mcp`, and its name for that server's `run_command`.
    mcp_flags: list[str] = field(default_factory=list)
    mcp_tool: str | None = None
    # Starts its shared server, which may stay in the foreground; and tells whether that is up.
    server: list[str] | None = None
    server_check: list[str] | None = None
    # The command that ends the task, where words alone do not.
    last_command: str | None = None


@dataclass
class Site:
    installed: Path
    execgate: Path
    workspace: Path
    url: str

    def npm(self, program: str) -> str:
        return str(self.installed / "npm/bin" / program)

    def mcp_servers(self) -> str:
        return json.dumps({"mcpServers": {"shell": {"command": str(self.execgate), "args": ["mcp"]}}})


def claude(site: Site) -> Launch:
    key = "unused"
    start = [site.npm("claude"), "go", "--permission-mode", "default"]
    sandbox = {"enabled": True, "failIfUnavailable": True, "allowUnsandboxedCommands": False}
    state = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [key]},
        "projects": {str(site.workspace): {"hasTrustDialogAccepted": True}},
    }
    return Launch(
        batch=[*start, "-p", "--allowedTools", "Bash,Write"],
        screen=[*start, "--allowedTools", "Bash"],
        unapproved=[*start, "-p"],
        sandbox_switched=[*start, "-p", "--allowedTools", "Bash", "--settings", json.dumps({"sandbox": sandbox})],
        mcp_flags=["--mcp-config", site.mcp_servers(), "--allowedTools", "mcp__shell"],
        mcp_tool="mcp__shell__run_command",
        server=[site.npm("claude"), "daemon", "run"],
        server_check=[site.npm("claude"), "daemon", "status"],
        env={"ANTHROPIC_BASE_URL": site.url, "ANTHROPIC_API_KEY": key, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"},
        files={".claude.json": json.dumps(state), ".claude/settings.json": "{}"},
    )


def codex(site: Site) -> Launch:
    config = f"""
model = "scripted"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
model_providers.scripted = {{ name = "scripted", base_url = "{site.url}/v1", wire_api = "responses" }}
projects."{site.workspace}".trust_level = "trusted"
"""
    ask_first = f'prefix_rule(pattern=["{site.execgate}"], decision="prompt")'
    server = f'command="{site.execgate}", args=["mcp"], required=true, default_tools_approval_mode="approve"'
    # Codex gives a server only the variables that are listed.
    server += ', env_vars=["EXECGATE_POLICY"]'
    return Launch(
        batch=[site.npm("codex"), "exec", "--ignore-rules", "-s", "workspace-write", "go"],
        screen=[site.npm("codex"), "-s", "workspace-write", "-a", "never", "go"],
        unapproved=[site.npm("codex"), "exec", "-s", "workspace-write", "go"],
        sandbox_switched=[site.npm("codex"), "exec", "--ignore-rules", "-s", "danger-full-access", "go"],
        hook_flags=["--dangerously-bypass-hook-trust"],
        mcp_flags=["-c", f"mcp_servers.shell={{{server}}}"],
        mcp_tool="mcp__shell.run_command",
        server=[site.npm("codex"), "app-server", "--listen", "unix://"],
        server_check=[site.npm("codex"), "app-server", "daemon", "version"],
        files={".codex/config.toml": config, ".codex/rules/ask.rules": ask_first},
    )


def gemini(site: Site) -> Launch:
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "model": {"disableLoopDetection": True},
    }
    start = [site.npm("gemini"), "-m", "gemini-2.5-flash"]
    return Launch(
        batch=[*start, "--yolo", "-p", "go"],
        screen=[*start, "--yolo", "-i", "go"],
        unapproved=[*start, "-p", "go"],
        env={"GOOGLE_GEMINI_BASE_URL": site.url, "GEMINI_API_KEY": "unused", "GEMINI_CLI_TRUST_WORKSPACE": "true"},
        files={".gemini/settings.json": json.dumps(settings)},
    )


def opencode(site: Site) -> Launch:
    program = site.npm("opencode")
    # A client that is given no address looks for no server; this is the one that `serve` would take.
    check = ["python3", "-c", "import socket; socket.create_connection(('127.0.0.1', 4096))"]
    return replace(any_opencode(site, program), server=[program, "serve", "--port=4096"], server_check=check)


def opencode2(site: Site) -> Launch:
    program = str(site.installed / "npm-opencode2/bin/opencode")
    start = [program, "service", "start"]
    return replace(any_opencode(site, program), server=start, server_check=start)


def any_opencode(site: Site, program: str) -> Launch:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{site.url}/v1"},
        "models": {"scripted": {}},
    }
    config = {"provider": {"local": provider}, "model": "local/scripted", "autoupdate": False, "permission": "allow"}
    return Launch(
        batch=[program, "run", "go"],
        screen=[program, "--prompt", "go"],
        # With a plugin, it waits for npm to fetch a library that ours does not use.
        env={"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"},
        files={".config/opencode/opencode.json": json.dumps(config)},
    )


def copilot(site: Site) -> Launch:
    start = [site.npm("copilot"), "--no-auto-update", "-p", "go"]
    return Launch(
        batch=[*start, "--allow-all"],
        unapproved=start,
        mcp_flags=["--additional-mcp-config", site.mcp_servers()],
        mcp_tool="shell-run_command",
        env={"COPILOT_OFFLINE": "true", "COPILOT_PROVIDER_BASE_URL": f"{site.url}/v1", "COPILOT_MODEL": "scripted"},
    )


LITELLM_OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}


def openhands(site: Site) -> Launch:
    agent = Path(__file__).with_name("openhands_agent.py")
    return Launch(
        batch=[str(site.installed / "openhands/bin/python"), str(agent), f"{site.url}/v1"], env=LITELLM_OFFLINE
    )


def mini(site: Site) -> Launch:
    program = str(site.installed / "mini/bin/mini")
    return Launch(
        batch=[program, "-m", "openai/scripted", "-t", "go", "-y", "--exit-immediately", "-l", "0"],
        env={
            **LITELLM_OFFLINE,
            "MSWEA_CONFIGURED": "1",
            "MSWEA_COST_TRACKING": "ignore_errors",
            "OPENAI_API_BASE": f"{site.url}/v1",
            "OPENAI_API_KEY": "unused",
        },
        last_command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
    )


AGENTS: dict[str, Callable[[Site], Launch]] = {
    launch.__name__: launch for launch in (claude, codex, gemini, opencode, opencode2, copilot, openhands, mini)
}
