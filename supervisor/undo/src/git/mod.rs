//! What execgate knows of git.
