//! Paths as bytes. All paths in the log are absolute and resolved.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

pub use execgate_gate::proc::files::lies_in;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub fn from_bytes(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The names in `path`, found several times as fast as by `Path::components`.
pub fn names(path: &Path) -> impl DoubleEndedIterator<Item = &OsStr> {
    let names = bytes(path).split(|&byte| byte == b'/');
    names
        .filter(|name| !matches!(*name, b"" | b"." | b".."))
        .map(OsStr::from_bytes)
}

/// The folder and the last name, found several times as fast as by `Path`. None for the root.
pub fn split(path: &Path) -> Option<(&Path, &OsStr)> {
    let slash = bytes(path).iter().rposition(|&byte| byte == b'/')?;
    let name =
        Some(&bytes(path)[slash + 1..]).filter(|name| !matches!(*name, b"" | b"." | b".."))?;
    Some((
        from_bytes(&bytes(path)[..slash.max(1)]),
        OsStr::from_bytes(name),
    ))
}

/// The absolute path with these names, which come last one first.
pub fn from_end<'a>(names: impl Iterator<Item = &'a OsStr>) -> PathBuf {
    let mut path = Vec::with_capacity(128);
    for name in names {
        path.extend(name.as_bytes().iter().rev());
        path.push(b'/');
    }
    path.extend(path.is_empty().then_some(b'/'));
    path.reverse();
    path.shrink_to_fit();
    OsString::from_vec(path).into()
}

/// Where `path` is once the folder `from`, which it lies in, has moved to `to`.
pub fn rebased(path: &Path, from: &Path, to: &Path) -> PathBuf {
    let rest = &bytes(path)[bytes(from).len()..];
    OsString::from_vec([bytes(to), rest].concat()).into()
}

/// For `#[serde(with)]`: serde's own form of a path has to be UTF-8.
pub mod raw {
    use super::*;

    pub fn serialize<S: Serializer>(path: &Path, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(bytes(path))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
        Ok(OsString::from_vec(Vec::deserialize(input)?).into())
    }
}

/// Like [`raw`], for a path that may be missing.
pub mod optional {
    use super::*;

    pub fn serialize<S: Serializer>(path: &Option<PathBuf>, out: S) -> Result<S::Ok, S::Error> {
        path.as_deref().map(bytes).serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<PathBuf>, D::Error> {
        let path = Option::<Vec<u8>>::deserialize(input)?;
        Ok(path.map(|path| OsString::from_vec(path).into()))
    }
}
