//! That keeping does not get in the way of the work.

use execgate_tests::{Scratch, each_backend};

use super::{expect_as, prepare, step_in, undo, with_own_mounts};

#[test]
fn the_store_holds_no_link_to_a_file_that_lives_on() {
    for commands in [
        &["rm e2; gzip e"][..],
        &["rm e2", "gzip e"],
        &["mv other e2; gzip e"],
    ] {
        each_backend(|s| {
            let before = prepare(s, "seq 9999 > e; ln e e2; echo x > other");
            for command in commands {
                step_in(s, "t", command);
            }
            undo(s, &["--task", "t"]).expect_code(0);
            expect_as(&before, s);
        });
    }
}

mod needs_namespaces {
    use std::path::Path;

    use super::*;

    #[test]
    fn a_mount_can_be_unmounted_after_its_files_were_changed() {
        for change in [
            "echo new > m/f",
            "echo new 1<> m/f",
            "echo new >> m/f",
            "rm m/f",
        ] {
            each_backend(|s| {
                s.block(&[]);
                let script = format!(
                    "mkdir m; mount -t tmpfs none m; head -c 4M /dev/urandom > m/f; sleep 0.05
                    execgate exec -c '{change}; umount m'"
                );
                with_own_mounts(s, &script);
            });
        }
    }

    /// A setting of the systemd unit, with `root` in the place of `/var/lib`.
    fn unit_setting(key: &str, root: &Path) -> String {
        let unit = include_str!("../../../deploy/execgate-agent@.service");
        let value = unit
            .lines()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        let value = value.unwrap_or_default().replace("%i", "one");
        value.replace("%S", root.to_str().unwrap())
    }

    /// systemd makes a mount of each folder in `StateDirectory` and `ExecPaths`. So does this test.
    #[test]
    fn under_the_systemd_units_mounts_a_deleted_file_is_kept_without_a_copy() {
        let s = &Scratch::new();
        let root = &s.workspace();
        let setting = |key| unit_setting(key, root);
        let (folders, programs) = (setting("StateDirectory"), setting("ExecPaths"));
        let (preparation, variables) = (setting("ExecStartPre"), setting("Environment"));
        let workspace = setting("WorkingDirectory");
        // A file's number is given out again once the file is gone, so its birth time is added.
        let identify = "stat -c %i:%w";
        let script = format!(
            "mkdir -p {folders}; for m in {folders} {programs}; do mount --bind $m $m; done
            {preparation}
            export {variables}; cd {}; seq 9999 | tee f > ~/f; {identify} f ~/f
            sleep 0.05; execgate run -- rm f ~/f",
            workspace.trim_start_matches('-'),
        );
        let deleted = with_own_mounts(s, &script).stdout;
        let kept = s
            .bash(&format!("find . -exec {identify} {{}} +"))
            .output()
            .stdout;
        assert_eq!(
            deleted.lines().filter(|file| kept.contains(file)).count(),
            2
        );
    }
}
