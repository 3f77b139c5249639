//! Compiles the C programs that the harness embeds, so that the suite needs no compiler where it
//! runs.

use std::path::Path;

fn main() {
    println!("cargo::rerun-if-changed=probes");
    compile("decoy", &["decoy"]);
    compile(
        "probe",
        &[
            "probe/main",
            "probe/exec",
            "probe/filter",
            "probe/race",
            "probe/restart",
            "probe/trace",
            "probe/transfers",
        ],
    );
}

fn compile(program: &str, sources: &[&str]) {
    let out = std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    let status = cc::Build::new()
        .get_compiler()
        .to_command()
        .args(["-D_GNU_SOURCE", "-pthread", "-s", "-o"])
        .arg(Path::new(&out).join(program))
        .args(sources.iter().map(|source| format!("probes/{source}.c")))
        .status()
        .expect("the tests need a C compiler");
    assert!(status.success(), "cannot compile the {program}");
}
