//! Paths as the judged process would resolve them.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

use super::folders;
use super::host::{Context, Entry, Host};

/// The kernel's limit on symlinks in one path.
const MAX_SYMLINKS: usize = 40;
/// The folders where any program may keep scratch files.
pub const TEMP_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// Folders that hold installed programs, wherever they are.
const TOOL_FOLDERS: [&str; 6] = ["bin", "sbin", "shims", "lib", "libexec", "opt"];

/// What follows the last `/`.
pub fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Like `Path::starts_with` for paths that are resolved, and much quicker.
pub fn lies_in(path: &Path, folder: &Path) -> bool {
    let [path, folder] = [path, folder].map(|it| it.as_os_str().as_encoded_bytes());
    let rest = path.strip_prefix(folder);
    rest.is_some_and(|rest| matches!(rest, [] | [b'/', ..]) || folder.ends_with(b"/"))
}

pub(crate) fn name_of(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

/// Takes out `.` and `..` without looking at the file system.
pub(crate) fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(tidy.pop()),
            Component::CurDir => {}
            _ => tidy.push(component),
        }
    }
    tidy
}

/// Follows `path` from `base`, which has no symlinks. What does not exist is taken as written.
pub(crate) fn resolve(host: &dyn Host, base: &Path, path: &Path, follows_last: bool) -> PathBuf {
    let parts = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let (mut resolved, mut pending, mut links) = (base.to_owned(), parts(path), 0);
    // How many of the last parts are known not to exist.
    let mut missing = 0_usize;
    while let Some(part) = pending.pop() {
        if part == ".." {
            resolved.pop();
            missing = missing.saturating_sub(1);
        } else if part != "." {
            resolved.push(&part);
            if part == "/" || (pending.is_empty() && !follows_last) {
                continue;
            }
            match (missing == 0).then(|| host.entry(&resolved)).flatten() {
                None => missing += 1,
                Some(Entry::Symlink(target)) if links < MAX_SYMLINKS => {
                    links += 1;
                    resolved.pop();
                    pending.extend(parts(&target));
                }
                Some(_) => {}
            }
        }
    }
    resolved
}

pub(crate) fn real(host: &dyn Host, path: &Path) -> PathBuf {
    resolve(host, Path::new("/"), path, true)
}

/// The temp folders, with the host's own unless that is a folder of lasting things.
pub(crate) fn temp_folders(context: &Context) -> impl Iterator<Item = PathBuf> {
    let holds_lasting_things = |folder: &PathBuf| {
        folder == context.workspace
            || context.home.is_some_and(|home| home.starts_with(folder))
            || folders::system().any(|system| system.starts_with(folder))
    };
    let own = context.host.temp_folder();
    let own = own
        .filter(|folder| folder.is_absolute())
        .map(|folder| real(context.host, &folder))
        .filter(|folder| !holds_lasting_things(folder));
    TEMP_FOLDERS.into_iter().map(PathBuf::from).chain(own)
}

/// Whether a path is in a temp folder. An entry there that holds the workspace or the home folder
/// is somebody's work.
pub(crate) fn is_scratch(path: &Path, context: &Context) -> bool {
    temp_folders(context).any(|temp| {
        let top = path
            .strip_prefix(&temp)
            .ok()
            .and_then(|inside| inside.iter().next());
        top.map(|top| temp.join(top)).is_some_and(|entry| {
            let mut lasting = context.home.into_iter().chain([context.workspace]);
            !lasting.any(|own| own.starts_with(&entry))
        })
    })
}

pub(crate) fn is_in_tool_folder(file: &Path) -> bool {
    file.iter()
        .any(|folder| TOOL_FOLDERS.iter().any(|tools| folder == *tools))
}

/// Whether a file is outside the places that the agent is expected to write.
pub(crate) fn is_trusted(file: &Path, context: &Context) -> bool {
    let in_temp = || temp_folders(context).any(|folder| file.starts_with(folder));
    let Ok(inside) = file.strip_prefix(context.workspace) else {
        return file.is_absolute() && !in_temp() && !file.to_string_lossy().starts_with("/memfd:");
    };
    // A workspace of `/` or the home folder holds the toolchain as well as the work.
    let is_root = context.workspace.parent().is_none();
    let holds_home = context
        .home
        .is_some_and(|home| home.starts_with(context.workspace));
    let own = context
        .home
        .and_then(|home| file.strip_prefix(home).ok())
        .unwrap_or(inside);
    let is_tool = own
        .iter()
        .take(2)
        .any(|folder| TOOL_FOLDERS.iter().any(|tools| folder == *tools))
        || (own.iter().count() > 1 && own.to_string_lossy().starts_with('.'))
        || file.starts_with("/usr")
        || file.starts_with("/nix/store");
    is_tool && (context.home == Some(context.workspace) || ((is_root || holds_home) && !in_temp()))
}

/// `python3.11` as `python`.
pub(crate) fn without_version(name: &str) -> &str {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}
