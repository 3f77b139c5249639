//! A step's journal of either version, damaged in any way, to the changes that it lists.
#![no_main]

use std::fs::{self, File};
use std::sync::LazyLock;

use execgate_undo::log::{Store, journal};

static STORE: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

const REST_OF_HEADER: &str = r#""started":0,"actor":"command","workspace":"/","rights":{"writable":[]},"undoes":[],"is_redo":false}"#;

// The input is a version, and then records with one byte of length each, which spares the fuzzer
// their checksums.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((version, mut rest)) = input.split_first() else {
        return;
    };
    let version = 1 + version % 2;
    let mut text = format!("{{\"version\":{version},{REST_OF_HEADER}\n").into_bytes();
    while let Some((&length, after)) = rest.split_first() {
        let (value, after) = after.split_at(after.len().min(length.into()));
        let time = &[0; 8][..if version == 1 { 8 } else { 0 }];
        journal::frame(&mut text, |body| body.extend([time, value].concat()));
        rest = after;
    }
    let folder = STORE.path().join("0000000001");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(journal::FILE), text).unwrap();
    // A step that looks live is only read.
    let lock = File::open(folder.join(journal::FILE)).unwrap();
    lock.lock().unwrap();
    let log = Store::new(STORE.path().into(), None).load().unwrap();
    let step = &log.steps[0];
    assert!(step.outcome().shown().count() <= log.standing(step).count());
});
