#!/bin/sh
# Installs the harnesses and the MCP client into DIR, at the versions that docs/agents.md names.
set -eu
dir=${1:?usage: install.sh DIR}

npm_packages='@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0 opencode-ai@1.19.5
    @github/copilot@1.0.102'
# Its command has the same name as version 1's, so it goes into a folder of its own.
opencode2_package=@opencode/cli@2.2.5
mini_packages='mini-swe-agent==2.4.6 mcp==2.4.1'
openhands_packages='openhands-sdk==1.58.2 openhands-tools==1.58.2'

wanted="$npm_packages $opencode2_package $mini_packages $openhands_packages"
[ "$(cat "$dir/installed" 2>/dev/null)" = "$wanted" ] && exit 0
mkdir -p "$dir"

missing=
for need in tmux:tmux ip:iproute2 git:git rg:ripgrep bwrap:bubblewrap socat:socat npm:npm; do
    command -v "${need%:*}" >/dev/null || missing="$missing ${need#*:}"
done
if [ -n "$missing" ]; then
    [ "$(id -u)" = 0 ] && sudo= || sudo=sudo
    $sudo apt-get -o DPkg::Lock::Timeout=300 update
    # shellcheck disable=SC2086 # a list of words
    $sudo apt-get -o DPkg::Lock::Timeout=300 install -y $missing
fi

# shellcheck disable=SC2086
npm install --global --prefix "$dir/npm" --no-fund --no-audit $npm_packages
npm install --global --prefix "$dir/npm-opencode2" --no-fund --no-audit "$opencode2_package"

python3 -m venv "$dir/uv"
"$dir/uv/bin/pip" install --quiet uv
# OpenHands needs Python 3.12. uv finds one on PATH, or downloads one.
if command -v pyenv >/dev/null; then
    PATH=$PATH$(printf ':%s' "$(pyenv root)"/versions/3.12*/bin)
fi
environment() {
    "$dir/uv/bin/uv" venv --quiet --clear --python 3.12 "$dir/$1"
    # shellcheck disable=SC2086
    "$dir/uv/bin/uv" pip install --quiet --compile-bytecode --python "$dir/$1/bin/python" $2
}
environment mini "$mini_packages"
environment openhands "$openhands_packages"

echo "$wanted" >"$dir/installed"
