//! End-to-end tests of the real programs, one module a topic.
//!
//! No test skips itself. Those that need more than an ordinary user on a small Debian are in
//! modules with these names, which a runner can leave out with `--skip NAME`:
//!
//! | Module | Needs |
//! |---|---|
//! | `needs_root` | root, with a default container's capabilities |
//! | `needs_namespaces` | user, mount and pid namespaces |
//! | `needs_cgroups` | root, and the right to make a memory cgroup |
//! | `needs_landlock` | Landlock |
//! | `needs_toolchain` | cc, autoconf, automake, cargo, node, gdb, chromium, faketime, git 2.46, PostgreSQL, Redis, and 17 GiB of free disk |

mod allowlist;
mod ask;
mod audit;
mod check;
mod debug_log;
mod default_policy;
mod examples;
mod fleet;
mod gate;
mod generate;
mod guide;
mod harness;
mod hook;
mod hook_after;
mod hook_ask;
mod hook_install;
mod hook_prompt;
mod hook_secrets;
mod jobs;
mod known_secrets;
mod landed_secrets;
mod masking;
mod mcp;
mod mcp_ask;
mod mcp_jobs;
mod mcp_undo;
mod operator;
mod prepare;
mod prepare_in_tree;
mod release;
mod report;
mod retries;
mod teams;
mod undo;
mod workspace;
mod wrappers;
mod written_masks;
