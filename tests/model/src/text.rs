//! Contents whose edits clearly overlap or clearly do not, so that merging needs no diff.
//!
//! A file has three fields, each one line with a fixed line after it, and then a tail of appended
//! lines. Two edits overlap if they change the same field, or both change the tail. A binary file
//! looks the same but for a NUL, so merging it by mistake would succeed and be noticed.

use fastrand::Rng;

const END_OF_FIELD: &str = "=\n";
const FIELDS: [char; 3] = ['x', 'y', 'z'];

/// There are few values, so that an edit often brings back an earlier content.
fn field(name: char, rng: &mut Rng) -> String {
    format!("{name}{}\n{name}", rng.u8(..4))
}

pub fn fresh(rng: &mut Rng) -> String {
    let text = FIELDS.map(|name| field(name, rng) + END_OF_FIELD).concat();
    match rng.u8(..16) {
        0 => String::new(),
        1..4 => text + "\0\n",
        _ => text,
    }
}

/// Sets one field, which leaves the size as it is.
pub fn edited(text: &str, rng: &mut Rng) -> String {
    let mut parts: Vec<_> = text.split(END_OF_FIELD).map(String::from).collect();
    if parts.len() <= FIELDS.len() {
        return fresh(rng);
    }
    let index = rng.usize(..FIELDS.len());
    parts[index] = field(FIELDS[index], rng);
    parts.join(END_OF_FIELD)
}

pub fn line_to_append(rng: &mut Rng) -> String {
    format!("+{}\n", rng.u32(..))
}

/// Takes the change from `old` to `new` out of `now`. None if both changed it differently.
pub fn three_ways<T: PartialEq>(old: T, new: T, now: T) -> Option<T> {
    if now == new {
        Some(old)
    } else {
        (old == new || old == now).then_some(now)
    }
}

/// Like [`three_ways`], field by field.
pub fn merge(old: &str, new: &str, now: &str) -> Option<String> {
    if [old, new, now].iter().any(|text| text.contains('\0')) {
        return None;
    }
    let fields = [old, new, now].map(|text| Vec::from_iter(text.split(END_OF_FIELD)));
    if fields.iter().any(|one| one.len() != fields[0].len()) {
        return three_ways(old, new, now).map(String::from);
    }
    let [old, new, now] = fields;
    let parts = (0..old.len()).map(|index| three_ways(old[index], new[index], now[index]));
    Some(parts.collect::<Option<Vec<_>>>()?.join(END_OF_FIELD))
}
