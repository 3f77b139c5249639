# shellcheck shell=bash
release Cargo.toml '[package]' 'name = "lib"' 'version = "1.0.0"' 'edition = "2021"'
release src/lib.rs 'pub fn one() {}'
write Cargo.toml '[package]' 'name = "app"' 'edition = "2021"' '[dependencies]' "lib = { git = 'file://$LIB' }"
write src/lib.rs 'pub use lib::two;'
export CARGO_NET_GIT_FETCH_WITH_CLI=true
ignore target
try 101 'cargo check'
release src/lib.rs 'pub fn two() {}'
try 0 'cargo update && cargo check && cargo clean'
