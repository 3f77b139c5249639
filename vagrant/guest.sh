# shellcheck shell=bash
# What the guest runners share: a small Debian to run in, and the programs to run there.

source "$(dirname "${BASH_SOURCE[0]}")/../scripts/lib.sh"

# Prints the path of a Debian 12 root for x86_64 or aarch64 with what the tests need, making it
# on first use. Its files belong to root, so it is kept outside the checkout.
guest_root() {
    local debian_arch=arm64 variant=apt names packages root
    [[ $1 == x86_64 ]] && debian_arch=amd64
    mapfile -t names < <(group test)
    packages=$(packages_for apt "${names[@]}" systemd "linux-image-cloud-$debian_arch" | paste -sd,)
    root=/var/cache/execgate-guests/$1-$(cksum <<<"$packages" | cut -d' ' -f1)
    if [[ ! -d $root ]]; then
        need mmdebstrap
        step "Making a Debian root for $1"
        if [[ $1 != "$(uname -m)" ]]; then
            # Another architecture's install scripts cannot run here, so its packages are only unpacked.
            variant=extract
        fi
        as_root rm -rf --one-file-system -- "$root.new"
        as_root mkdir -p "$root.new"
        as_root mmdebstrap --quiet --variant=$variant --arch=$debian_arch --include='?essential' --include="$packages" \
            --hook-dir=/usr/share/mmdebstrap/hooks/merged-usr bookworm "$root.new" >&2
        if [[ $variant == extract ]]; then
            as_root cp "$root.new/usr/share/base-passwd/passwd.master" "$root.new/etc/passwd"
            as_root cp "$root.new/usr/share/base-passwd/group.master" "$root.new/etc/group"
            as_root ln -s mawk "$root.new/usr/bin/awk"
            as_root ln -s less "$root.new/usr/bin/pager"
            as_root ln -s which.debianutils "$root.new/usr/bin/which"
            need depmod
            as_root depmod -b "$root.new" "$(ls "$root.new/usr/lib/modules")"
        fi
        as_root mv "$root.new" "$root"
    fi
    echo "$root"
}

# usage: stage FOLDER [CARGO OPTION...]
# Builds execgate, the shim and the end-to-end tests, and puts them in a folder with the script
# that runs them. Emulation is slow, so the build is optimised. With EXECGATE_BIN_DIR, which must
# also hold the test program as `e2e`, it builds nothing.
stage() {
    local folder=$1 built
    mkdir -p "$folder"
    chmod 755 "$folder"
    if [[ -n ${EXECGATE_BIN_DIR:-} ]]; then
        install -t "$folder" vagrant/suite "$EXECGATE_BIN_DIR"/{execgate,execgate-bash,e2e}
        return
    fi
    need_build_tools
    built=$(cargo build --release --locked --workspace --bin execgate --bin execgate-bash --test e2e \
        --message-format json-render-diagnostics "${@:2}" | sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
    xargs -d '\n' install -t "$folder" vagrant/suite <<<"$built"
    mv "$folder"/e2e-* "$folder/e2e"
}

# Podman with its default capabilities and seccomp profile. runc and cgroupfs also work on hosts
# with no systemd or with version 1 cgroups.
podman() {
    as_root env podman --runtime runc --cgroup-manager cgroupfs "$@"
}

# SECCOMP_PROFILE names another profile, such as Docker's.
container() {
    podman run --rm --network none --timeout 3600 --ulimit nofile=1024:1024 --ulimit nproc=1024:1024 \
        ${SECCOMP_PROFILE:+--security-opt "seccomp=$SECCOMP_PROFILE"} "$@"
}

# usage: boot ARCH FILES KERNEL-OPTIONS
# Boots the Debian root with a folder of files laid over it, and prints the console until the
# guest powers off. QEMU_ACCEL=kvm uses hardware virtualisation.
boot() (
    local root kernels machine=(-machine q35 -cpu Nehalem) console=ttyS0
    [[ $1 == x86_64 ]] || machine=(-machine virt -cpu cortex-a72) console=ttyAMA0
    need "qemu-system-$1" mke2fs
    root=$(guest_root "$1")
    kernels=("$root"/boot/vmlinuz-*)

    disk=$(mktemp)
    copy=$root.$BASHPID
    trap 'as_root rm -rf --one-file-system -- "$disk" "$copy"' EXIT
    as_root cp -al "$root" "$copy"
    as_root cp -r --remove-destination "$2"/* "$copy"
    truncate -s 8G "$disk"
    as_root mke2fs -q -t ext4 -d "$copy" "$disk"

    # The cloud kernel has NVMe and ext4 built in, so it boots with no initramfs.
    # Its timer check would fail on a busy host, and its hardening makes emulation much slower.
    timeout --foreground 3h "qemu-system-$1" "${machine[@]}" -accel "${QEMU_ACCEL:-tcg}" -smp 2 -m 4G \
        -nodefaults -nic none -display none -serial stdio -no-reboot \
        -drive "file=$disk,format=raw,if=none,id=disk,cache=unsafe" -device nvme,drive=disk,serial=root \
        -kernel "${kernels[-1]}" -append "root=/dev/nvme0n1 rootwait rw console=$console no_timer_check mitigations=off norandmaps init_on_alloc=0 loglevel=1 panic=-1 $3" \
        </dev/null
)
