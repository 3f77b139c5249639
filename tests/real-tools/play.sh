# shellcheck shell=bash
# Plays the scenario $1 in the empty folder $ROOT. `run` starts this with a clean environment.
#
# A scenario starts in the workspace, a repository with one commit. It prepares without execgate,
# and gives `try` each command that an agent would run.
set -euo pipefail
fixtures=$(dirname "$0")/fixtures
export HOME=$ROOT/home TMPDIR=$ROOT/tmp EXECGATE_STATE_DIR=$ROOT/state LANG=C.UTF-8
export GIT_CEILING_DIRECTORIES=$ROOT GIT_CONFIG_NOSYSTEM=1 GIT_EDITOR=true
export GIT_AUTHOR_DATE='1700000000 +0000' GIT_COMMITTER_DATE='1700000000 +0000' SOURCE_DATE_EPOCH=1700000000
export PIP_NO_INDEX=1 PIP_DISABLE_PIP_VERSION_CHECK=1 VIRTUALENV_NO_PERIODIC_UPDATE=1 VIRTUALENV_NO_SEED=1
export npm_config_update_notifier=false npm_config_audit=false npm_config_fund=false
# With a secret to look for, output takes the same way as it does for a user.
export PASSWORD=q7Zp3Lm9Xw2Rt8Vb5Nc1
unsteady=(-name .git -o -name __pycache__)

# usage: try STATUS COMMAND. STATUS is what the command exits with bare.
try() {
    local status=0 launcher
    case $WAY in
    bare) launcher=(bash -c) ;;
    run) launcher=("$EXECGATE" run -- bash -c) ;;
    agent) launcher=("$EXECGATE" run -- python3 -c 'import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))' bash -c) ;;
    exec) launcher=("$EXECGATE" exec -c) ;;
    esac
    printf '\n$ %s\n' "$2"
    timeout --kill-after 5 200 "${launcher[@]}" "$2" || status=$?
    { echo "exit $status" && describe_files; } | awk -v after="$2" '{ print $0 "\tafter: " after }' >>"$RESULT.files"
    if [[ $WAY == bare && $status != "$1" ]]; then
        echo "expected exit status $1 and got $status"
        exit 1
    fi
}

# Fails the scenario unless the file $2 holds the text $1, which shows that the tool did its work.
holds() {
    grep -qF -- "$1" "$2" || {
        echo "$2 does not hold $1"
        [[ $WAY != bare ]]
    }
}

# Leaves out of the comparison the files with these names, which differ between two bare runs.
ignore() {
    local name
    for name; do unsteady+=(-o -name "$name"); done
}

describe_files() (
    cd "$ROOT/work"
    find . \( "${unsteady[@]}" \) -prune -o -printf '%P %M %l\n' -type f -exec md5sum {} + | sort
    git ls-files --stage
    git stash list
    for repository in . "$ROOT"/remotes/*; do git -C "$repository" show-ref --head || true; done
)

# usage: write FILE LINE...
write() {
    mkdir -p "$(dirname "$1")"
    printf '%s\n' "${@:2}" >"$1"
}

program() {
    write "$1" '#!/bin/sh' "${@:2}"
    chmod +x "$1"
}

commit() {
    git add --all
    git commit --quiet --no-verify --message "${1:-change}"
}

# usage: release FILE LINE... Commits a new version of a file in the repository $LIB.
release() (
    cd "$LIB"
    write "$@"
    commit
)

# usage: eventually COMMAND. Prints shell text that tries COMMAND until it succeeds.
eventually() {
    echo "until $1; do sleep 0.1; done"
}

# Gives the workspace a remote.
add_origin() {
    git clone --quiet --bare . "$ROOT/remotes/origin.git"
    git remote add origin "$ROOT/remotes/origin.git"
    git push --quiet --set-upstream origin main
}

# Serves a folder at $SERVER until the scenario ends, to the user `app` with $PASSWORD.
serve_guarded() {
    local port
    read -r port < <(cd "$1" && exec python3 "$fixtures/guarded_server.py")
    server=$!
    trap 'kill "$server"' EXIT
    export SERVER=http://127.0.0.1:$port
}

# Puts an npm package in the workspace's node_modules, as `npm install` would.
node_module() {
    mkdir -p node_modules
    cp -a "$TOOLS/real-npm/$1/node_modules/." node_modules
    echo node_modules >>.gitignore
    ignore node_modules
}

# Makes $LIB a Python package that builds with nothing from an index.
python_library() {
    cp "$fixtures/backend.py" "$LIB"
    release pyproject.toml '[project]' 'name = "lib"' 'version = "1"' \
        '[build-system]' 'requires = []' 'build-backend = "backend"' 'backend-path = ["."]'
    release lib.py 'print("one")'
}

# usage: node_installs INSTALL UPDATE. Takes a git dependency through success, update and failure.
node_installs() {
    release package.json '{"name": "lib", "version": "1.0.0"}'
    release index.js one
    write package.json "{\"name\": \"app\", \"dependencies\": {\"lib\": \"git+file://$LIB#main\"}}"
    try 0 "$1"
    try 0 "$1"
    release index.js 'two, which is longer'
    try 0 "$2"
    holds two node_modules/lib/index.js
    sed -i 's/#main/#absent/' package.json
    try 1 "$1"
}

# Makes the current folder the source of a Debian package.
debian_package() {
    write debian/control 'Source: app' 'Maintainer: Test <test@example.invalid>' 'Rules-Requires-Root: no' \
        'Build-Depends: debhelper-compat (= 13)' '' 'Package: app' 'Architecture: all' 'Description: test'
    write debian/changelog 'app (1-1) unstable; urgency=low' '' '  * First.' '' \
        ' -- Test <test@example.invalid>  Tue, 14 Nov 2023 22:13:20 +0000'
    write debian/install 'a.txt usr/share/app'
    write debian/rules '#!/usr/bin/make -f' '%:' $'\tdh $@'
    chmod +x debian/rules
}

# Stages a line that ./lint rejects, and leaves an unstaged edit in the same file.
stage_a_lint_error() {
    write a.txt BAD 2 3 4 5 6 7 8
    git add a.txt
    echo unstaged >>a.txt
}

# Commits with the hook in place: four that fail, then one that passes.
commit_through_the_hook() {
    stage_a_lint_error
    for _ in 1 2 3 4; do try 1 'git commit -m x'; done
    holds unstaged a.txt
    write a.txt good 2 3 4 5 6 7 8
    git add a.txt
    echo unstaged >>a.txt
    try 0 'git commit -m x'
    holds unstaged a.txt
}

: >"$RESULT.files"
LIB=$ROOT/remotes/lib
mkdir -p "$HOME" "$TMPDIR"
write "$HOME/.gitconfig" '[user]' 'name = Test' 'email = test@example.invalid' '[init]' 'defaultBranch = main' \
    '[protocol]' 'allow = never' '[protocol "file"]' 'allow = always' '[maintenance]' 'auto = false'
git init --quiet "$LIB"
release README one
git init --quiet "$ROOT/work"
cd "$ROOT/work"
write a.txt 1 2 3 4 5 6 7 8
program lint '! grep BAD "$@"'
commit first
# shellcheck source=/dev/null
source "$1"
