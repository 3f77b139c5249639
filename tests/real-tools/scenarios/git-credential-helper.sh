# shellcheck shell=bash
git -C "$LIB" update-server-info
serve_guarded "$LIB/.git"
git config --global protocol.http.allow always
git remote add server "$SERVER"
export GIT_TERMINAL_PROMPT=0
try 128 'git fetch server main:refused'
write "$HOME/.git-credentials" "${SERVER/\/\////app:$PASSWORD@}"
try 0 'git -c credential.helper=store fetch server main:stored'
# shellcheck disable=SC2016 # The helper's shell expands it.
git config --global credential.helper '!f() { echo username=app; echo "password=$PASSWORD"; }; f'
try 0 'git fetch server main:helped && git show helped:README > got'
holds one got
