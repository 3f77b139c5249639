"""Makes one rare file call: `rare_calls.py FUNCTION ARGUMENT...`. It raises if the call fails."""

import ctypes
import errno
import fcntl
import os
import struct
import sys

LIBC = ctypes.CDLL(None, use_errno=True)
AT_FDCWD, AT_EMPTY_PATH = -100, 0x1000
# These calls have the same number on every architecture.
OPENAT2, SETXATTRAT, REMOVEXATTRAT = 437, 463, 466
OPENAT2_REGULAR, RESOLVE_IN_ROOT, RENAME_WHITEOUT = 1 << 32, 0x10, 4
ACCESS_LIST = b"system.posix_acl_access"
# The version, and then the entries for owner, group and others that make mode 700.
ONLY_THE_OWNER = struct.pack("I" + "HHi" * 3, 2, 0x01, 7, -1, 0x04, 0, -1, 0x20, 0, -1)


def check(result: int) -> None:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def syscall(*arguments: int | bytes | None) -> None:
    check(
        LIBC.syscall(
            *(ctypes.c_long(it) if isinstance(it, int) else it for it in arguments)
        )
    )


def openat2(folder: int, path: str, flags: int, resolve: int = 0) -> None:
    how = struct.pack("QQQ", flags, 0o644 if flags & os.O_CREAT else 0, resolve)
    syscall(OPENAT2, folder, path.encode(), how, len(how))


def empty_in_root(root: str, path: str) -> None:
    openat2(
        os.open(root, os.O_PATH),
        path,
        os.O_WRONLY | os.O_TRUNC | os.O_CREAT,
        RESOLVE_IN_ROOT,
    )


def empty_regular(path: str) -> None:
    """A kernel before 7.2 rejects the flag, and the file is then emptied without it."""
    try:
        openat2(AT_FDCWD, path, os.O_WRONLY | os.O_TRUNC | OPENAT2_REGULAR)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        os.truncate(path, 0)


def read_regular(path: str) -> None:
    openat2(AT_FDCWD, path, os.O_RDONLY | OPENAT2_REGULAR)


def open_with_unknown_flag(path: str) -> None:
    openat2(AT_FDCWD, path, os.O_RDONLY | 1 << 62)


def at_operands(form: str, path: str) -> tuple[int, bytes | None, int]:
    return (
        (AT_FDCWD, path.encode(), 0)
        if form == "at"
        else (os.open(path, os.O_RDONLY), None, AT_EMPTY_PATH)
    )


def set_access_list(form: str, path: str) -> None:
    if form.startswith("at"):
        value = ctypes.create_string_buffer(ONLY_THE_OWNER)
        arguments = struct.pack("QII", ctypes.addressof(value), len(ONLY_THE_OWNER), 0)
        syscall(
            SETXATTRAT, *at_operands(form, path), ACCESS_LIST, arguments, len(arguments)
        )
    else:
        file = os.open(path, os.O_RDONLY) if form == "descriptor" else path
        os.setxattr(file, ACCESS_LIST, ONLY_THE_OWNER, follow_symlinks=form != "link")


def remove_access_list(form: str, path: str) -> None:
    if form.startswith("at"):
        syscall(REMOVEXATTRAT, *at_operands(form, path), ACCESS_LIST)
    else:
        file = os.open(path, os.O_RDONLY) if form == "descriptor" else path
        os.removexattr(file, ACCESS_LIST, follow_symlinks=form != "link")


def move_with_whiteout(source: str, target: str) -> None:
    check(
        LIBC.renameat2(
            AT_FDCWD, source.encode(), AT_FDCWD, target.encode(), RENAME_WHITEOUT
        )
    )


def subvolume(request: str, folder: str, name: str) -> None:
    descriptor, text = (
        os.open(folder, os.O_RDONLY),
        ctypes.create_string_buffer(name.encode()),
    )
    btrfs, btrfs_v2 = (
        struct.pack("8x4088s", text.raw),
        struct.pack("56x4040s", text.raw),
    )
    bcachefs = struct.pack("4xi8xQ8x", descriptor, ctypes.addressof(text))
    number, argument = {
        "btrfs-create": (0x5000940E, btrfs),
        "btrfs-delete": (0x5000940F, btrfs),
        "btrfs-create-v2": (0x50009418, btrfs_v2),
        "btrfs-delete-v2": (0x5000943F, btrfs_v2),
        "bcachefs-create": (0x4020BC10, bcachefs),
        "bcachefs-delete": (0x4020BC11, bcachefs),
    }[request]
    fcntl.ioctl(descriptor, number, bytearray(argument))


globals()[sys.argv[1]](*sys.argv[2:])
