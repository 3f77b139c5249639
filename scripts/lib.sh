# shellcheck shell=bash
# Shared by the scripts in this project. Sourcing it moves to the top of the checkout.

set -euo pipefail
shopt -s inherit_errexit
caller_dir=$PWD
cd "$(dirname "${BASH_SOURCE[0]}")/.."
top=$PWD
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
tools=$target/tools
PATH=$PATH:/usr/sbin:/sbin:${CARGO_HOME:-$HOME/.cargo}/bin

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

step() {
    printf '\n== %s\n' "$*" >&2
}

# Makes absolute a path that the user gave relative to where they stood.
from_caller() {
    (cd "$caller_dir" && realpath -m -- "$1")
}

# Sets $scratch to a new folder that goes away with the script.
make_scratch() {
    scratch=$(mktemp -d)
    trap 'rm -rf -- "$scratch"' EXIT
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Prints the names in one group of packages.txt.
group() {
    awk -v group="$1" '$1 == group { print $2 }' "$top/scripts/packages.txt"
}

# Prints the apt or dnf packages that supply the given names.
packages_for() {
    local column=3 name
    [[ $1 == dnf ]] && column=4
    for name in "${@:2}"; do
        awk -v name="$name" -v column="$column" '
            $2 == name && $column != "" { name = $column; exit }
            END { gsub(",", "\n", name); print name }' "$top/scripts/packages.txt"
    done | sort -u
}

have() {
    case $1 in
    python3:*) python3 -c "import ${1#*:}" 2>/dev/null ;;
    /*) [[ -e $1 ]] ;;
    *) type -P "$1" >/dev/null ;;
    esac
}

# Installs whichever of the given names (see packages.txt) this machine lacks.
need() {
    local name missing=() packages
    for name; do have "$name" || missing+=("$name"); done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || have sudo || die "missing ${missing[*]}; install them, or run this once as root"
    step "Installing what is missing: ${missing[*]}"
    if have apt-get; then
        mapfile -t packages < <(packages_for apt "${missing[@]}")
        local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
        # One unreachable third-party source must not stop packages from the others.
        as_root "${apt[@]}" update >&2 || true
        as_root "${apt[@]}" install -y --no-install-recommends --no-remove "${packages[@]}" >&2
    elif have dnf; then
        mapfile -t packages < <(packages_for dnf "${missing[@]}")
        as_root dnf install -y "${packages[@]}" >&2
    else
        die "missing ${missing[*]}; found neither apt nor dnf, so install your distribution's" \
            "counterparts of: $(packages_for apt "${missing[@]}" | xargs)"
    fi
}

need_group() {
    local names
    mapfile -t names < <(group "$1")
    need "${names[@]}"
}

need_build_tools() {
    [[ $(uname -s) == Linux ]] || die "execgate needs Linux"
    have cargo || die "cargo is missing; install Rust from https://rustup.rs"
    need_group build
}

# Sets $programs to the folder of the programs to try: EXECGATE_BIN_DIR, or else a release build.
need_programs() {
    if [[ -z ${EXECGATE_BIN_DIR:-} ]]; then
        need_build_tools
        cargo build --release --locked -p execgate -p execgate-bash
    fi
    # shellcheck disable=SC2034 # the caller reads it
    programs=$(from_caller "${EXECGATE_BIN_DIR:-$target/release}")
}

# Installs npm packages under $tools/NAME, unless they are there at those versions.
need_npm() {
    local folder=$tools/$1
    need node npm
    npm ls --prefix "$folder" "${@:2}" &>/dev/null ||
        npm install --prefix "$folder" --silent --no-audit --no-fund --ignore-scripts "${@:2}" >&2
}

# Puts conda-forge packages on PATH, for tools that distributions lack.
need_conda() {
    local folder=$tools/$1
    if [[ ! -d $folder/bin ]]; then
        have micromamba || die "install ${*:2}, or micromamba so that they can be fetched from conda-forge"
        micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "${@:2}" >&2
    fi
    PATH=$folder/bin:$PATH
}

# Puts a git on PATH that has reftables and can migrate to them, if the distribution's is too old.
# It is installed for root, since execgate runs no git that another user could have changed.
need_recent_git() {
    local oldest=2.46 folder=/opt/execgate-test-git version
    read -r _ _ version _ < <(git --version)
    if printf '%s\n' "$oldest" "$version" | sort --version-sort --check=quiet; then return; fi
    if [[ ! -x $folder/bin/git ]]; then
        if ! have micromamba; then
            step "The reftable tests will fail: install git $oldest, or micromamba to fetch it"
            return
        fi
        step "Installing git from conda-forge in $folder"
        as_root "$(type -P micromamba)" create --quiet --yes --always-copy --prefix "$folder" \
            --channel conda-forge "git>=$oldest" >&2
        as_root chmod -R go-w "$folder"
    fi
    PATH=$folder/bin:$PATH
}
