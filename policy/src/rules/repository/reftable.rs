//! Looks a ref up in a repository that keeps its refs in reftables.
//!
//! `reftable/tables.list` names the tables, oldest first, and the newest that has a ref decides. A
//! table starts with blocks of refs in sorted order. Each ref gives how much of the name before it
//! it shares, the rest of its name, and its value. A ref with no value was deleted.

use std::path::Path;

use crate::model::Host;

/// Git merges its tables as they grow, so a real repository has far fewer.
const MAX_TABLES: usize = 32;

/// The tables, newest first. One that cannot be read is empty.
pub(super) struct Reftables(Vec<Vec<u8>>);

enum Record {
    Present,
    Deleted,
    Missing,
}

impl Reftables {
    pub fn of(git_folder: &Path, host: &dyn Host) -> Self {
        let folder = git_folder.join("reftable");
        let list = host
            .read_text(&folder.join("tables.list"))
            .unwrap_or_default();
        let read = |name| host.read_bytes(&folder.join(name)).unwrap_or_default();
        Self(list.lines().rev().take(MAX_TABLES).map(read).collect())
    }

    /// False also if a table that could have deleted it is cut short or damaged.
    pub fn has(&self, name: &str) -> bool {
        let mut records = self.0.iter().map(|table| look_up(table, name.as_bytes()));
        let newest = records.find(|record| !matches!(record, Some(Record::Missing)));
        matches!(newest, Some(Some(Record::Present)))
    }
}

fn look_up(table: &[u8], wanted: &[u8]) -> Option<Record> {
    let (mut header, hash) = match (table.get(..5)?, table.get(24..28)?) {
        (b"REFT\x01", _) => (24, 20),
        (b"REFT\x02", b"sha1") => (28, 20),
        (b"REFT\x02", b"s256") => (28, 32),
        _ => return None,
    };
    let (mut rest, mut name) = (table, Vec::new());
    while *rest.get(header)? == b'r' {
        // The first block's length includes the table's header. Each block ends with an index.
        let length = number(rest.get(header + 1..header + 4)?);
        let (block, count) = rest.split_off(..length)?.split_last_chunk::<2>()?;
        let mut records = block.get(header + 4..block.len().checked_sub(3 * number(count))?)?;
        while !records.is_empty() {
            let is_present = read_ref(&mut records, &mut name, hash)?;
            match name.as_slice().cmp(wanted) {
                std::cmp::Ordering::Less => {}
                std::cmp::Ordering::Equal if is_present => return Some(Record::Present),
                std::cmp::Ordering::Equal => return Some(Record::Deleted),
                std::cmp::Ordering::Greater => return Some(Record::Missing),
            }
        }
        let padding = rest.iter().position(|byte| *byte != 0)?;
        (rest, header) = (&rest[padding..], 0);
    }
    Some(Record::Missing)
}

/// Moves `name` on to the next ref, and says whether that has a value.
fn read_ref(records: &mut &[u8], name: &mut Vec<u8>, hash: usize) -> Option<bool> {
    name.truncate(varint(records)?);
    let length_and_kind = varint(records)?;
    name.extend(records.split_off(..length_and_kind >> 3)?);
    let _update = varint(records)?;
    let value = match length_and_kind & 7 {
        hashes @ 0..=2 => hashes * hash,
        3 => varint(records)?,
        _ => return None,
    };
    records.split_off(..value)?;
    Some(value > 0)
}

fn number(bytes: &[u8]) -> usize {
    bytes
        .iter()
        .fold(0, |sum, byte| sum << 8 | usize::from(*byte))
}

fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0;
    loop {
        let byte = *bytes.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
