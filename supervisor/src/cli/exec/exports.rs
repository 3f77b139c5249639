//! Reads what `export -p` prints in bash and in sh.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::iter::{Copied, Peekable, from_fn};
use std::os::unix::ffi::OsStringExt;
use std::slice::Iter;

type Bytes<'a> = Peekable<Copied<Iter<'a, u8>>>;

/// The variables that a program would get. None if the listing is cut short.
pub fn parse(listing: &[u8]) -> Option<BTreeMap<String, OsString>> {
    let mut bytes = listing.iter().copied().peekable();
    let mut variables = BTreeMap::new();
    while bytes.peek().is_some() {
        // As in `declare -rx NAME` or `export NAME`.
        let head: Vec<_> = from_fn(|| bytes.next_if(|byte| !b"=\n".contains(byte))).collect();
        if bytes.next()? == b'\n' {
            continue;
        }
        let is_array = bytes.peek() == Some(&b'(');
        let value = value(&mut bytes)?;
        let name = head.rsplit(|&byte| byte == b' ').next()?;
        if let (Ok(name), false) = (str::from_utf8(name), is_array || value.contains(&0)) {
            variables.insert(name.to_owned(), OsString::from_vec(value));
        }
    }
    Some(variables)
}

/// Unquotes up to the end of the line.
fn value(bytes: &mut Bytes) -> Option<Vec<u8>> {
    let (mut value, mut quote) = (Vec::new(), None);
    loop {
        match (quote, bytes.next()?) {
            (None, b'\n') => return Some(value),
            (None, mark @ (b'\'' | b'"')) => quote = Some(mark),
            (None, b'$') if bytes.next_if_eq(&b'\'').is_some() => quote = Some(b'$'),
            (Some(b'\'' | b'$'), b'\'') | (Some(b'"'), b'"') => quote = None,
            (Some(b'$'), b'\\') => value.push(escaped(bytes)?),
            (None | Some(b'"'), b'\\') => value.push(bytes.next()?),
            (_, byte) => value.push(byte),
        }
    }
}

/// What follows a backslash in `$'...'`. Bash always writes three octal digits.
fn escaped(bytes: &mut Bytes) -> Option<u8> {
    Some(match bytes.next()? {
        first @ b'0'..=b'3' => {
            let digits = [first, bytes.next()?, bytes.next()?];
            u8::from_str_radix(str::from_utf8(&digits).ok()?, 8).ok()?
        }
        b'a' => 0x07,
        b'b' => 0x08,
        b't' => b'\t',
        b'n' => b'\n',
        b'v' => 0x0b,
        b'f' => 0x0c,
        b'r' => b'\r',
        b'E' => 0x1b,
        other => other,
    })
}
