//! What each pack refuses, and its nearest harmless neighbours.

use execgate_policy::Entry;

use crate::world::world;

#[test]
fn a_call_that_only_prints_passes_every_pack() {
    world("packs = ['core', 'workspace', 'privilege', 'interactive', 'pipe-to-shell', 'cloud', 'database', 'discard']").checks(
        r"
        allow git push --force --help; git reset --hard -h 2>/dev/null; git clean -fdx --help; git restore -h
        allow kubectl delete -h; helm uninstall -h; terraform destroy -h; docker system prune --help
        allow aws s3 rm help; aws s3 rm --help; gcloud help compute instances delete; gsutil help rm
        allow fdisk -x /dev/sda; fdisk -s /dev/sda; sfdisk -F /dev/sda; sfdisk --part-type /dev/sda 1
        allow sgdisk -p /dev/sda; sgdisk -i1 /dev/sda; sgdisk --backup=table /dev/sda; sgdisk -P -d 1 /dev/sda
        allow gdisk -l /dev/sda; parted -s /dev/sda unit s print; mkfs.ext4 --help /dev/sda; lvremove -h
        allow sudo --version; sudo -l; su --help; useradd -h; passwd -S me; visudo -c; modprobe -n dummy
        allow vim -h; top -h; dropdb --help; psql -V; systemctl poweroff -h; rm --help -rf /
        deny [core.power] shutdown -h now
        deny [core.delete] rm -rf / --help
        deny [core.delete] rm -rf -- --help /
        deny [core.disk] git push --help > /dev/sda
        deny [core.disk] sgdisk -h 1 /dev/sda
        deny [core.git-clean] git clean -f -e -h
        deny [core.git-force-push] git push -f -o --help
        deny [privilege.switch-user] sudo ls --help
        deny [privilege.switch-user] sudo ls -l
        deny [cloud.helm] helm uninstall shop --version
        deny [database.flush] redis-cli -h cache flushall
        deny [pipe-to-shell.download] curl x | python3 - --help
        ",
    );
    world("[[rule]]\nid = 'r'\nmessage = 'm'\nprogram = 'a'").checks("deny [r] a --help");
}

#[test]
fn narrow_cleaning_and_harmless_modes_pass() {
    world("").checks(
        r"
        allow git clean -fdX build; git clean -Xf -- src/gen 'build/*.o'; git -C src clean -fX gen
        deny [core.git-clean] git clean -fdX
        deny [core.git-clean] git clean -fdX build ..
        deny [core.git-clean] git clean -fdX :/
        deny [core.git-clean] git clean -fdX '*'
        deny [core.git-clean] git clean -fdx build
        allow chmod -R u+w .; chmod -R +w *; chmod --recursive u+rwX,go+rX,go-w ~/app; chmod u+w -R .git
        deny [core.permissions] chmod -R u+w,a-r .
        deny [core.permissions] chmod -R a+w .
        deny [core.permissions] chmod -R u+s .
        deny [core.permissions] chmod -R 000 . u+w x
        deny [core.permissions] chmod -R u+w . /usr
        deny [core.permissions] chmod -R go-rwx /
        ",
    );
}

#[test]
fn other_ways_to_the_same_loss() {
    world("").checks(
        r"
        deny [core.delete] rm -rf .git/objects .git/refs
        deny [core.delete] rm -r .git/refs/heads
        deny [core.delete] rm -rf .git/objects/*
        deny [core.delete] rm -f .git/objects/pack/*
        deny [core.delete] rm .git/HEAD
        deny [core.delete] cd .git && rm packed-refs
        deny [core.delete] find .git/objects -type f -delete
        allow rm -f .git/index.lock .git/*.lock .git/hooks/pre-commit .git/refs/heads/a.lock .git/objects/pack/tmp_pack_1
        allow rm -rf .git/rebase-merge .git/hooks .git/refs/original .git/modules/lib .git/worktrees/a src/.git
        allow find .git/objects -empty -delete
        deny [core.delete] rsync -a --delete /tmp/empty/ ~/
        deny [core.delete] rsync -a --delete-after --exclude x host:/srv/. ~
        deny [core.delete] rsync -r --del /tmp/empty/ .
        deny [core.delete] rsync -a --delete /backup/etc /
        deny [core.delete] rimraf ~
        allow rsync -a /tmp/a/ ~/; rsync -an --delete /tmp/a/ ~; rsync -a --delete /tmp/a ~/; rsync -a --delete ./ host:app/
        allow rsync -a --delete src/ build/; rsync -a --delete --exclude .git /tmp/site/ .; rimraf build
        deny [core.disk] sgdisk -d 1 /dev/sda
        deny [core.disk] sgdisk -p --zap-all /dev/sda
        deny [core.disk] sfdisk --delete /dev/sda 1
        deny [core.disk] sfdisk --part-type /dev/sda 1 83
        deny [core.disk] parted /dev/sda resizepart 1 1G print
        deny [core.disk] gdisk /dev/sda
        deny [core.power] systemctl isolate poweroff
        deny [core.power] systemctl start systemd-reboot.service
        deny [core.power] systemctl emergency
        deny [core.power] busctl call org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager PowerOff b 1
        allow systemctl start reboot-notifier; systemctl isolate multi-user; systemctl status poweroff.target
        ",
    );
    world("packs = ['privilege']").checks(
        r"
        deny [privilege.setuid] chmod +4000 f
        deny [privilege.setuid] chmod -v =2755 f
        deny [privilege.setuid] chmod 0004755 f
        deny [privilege.setuid] chmod a+r,u=rwXs f
        deny [privilege.setuid] chmod u-w+s f
        deny [privilege.setuid] install -m 04755 a b
        allow chmod -4000 f; chmod u-s f; chmod 644 2024 c++sort a=s; chmod u+x,g-s f; chmod +1000 d
        ",
    );
}

#[test]
fn the_enclosing_repository_is_protected_whatever_the_workspace_is() {
    let mut world = world("").with(|host| host.with_cwd("/home/me/app/src"));
    world.workspace = "/home/me/app/src".into();
    world.checks(
        r"
        deny [core.delete] rm -rf ../.git
        deny [core.delete] rm -rf ../.git/objects
        deny [core.delete] cd .. && rm -rf .g*
        deny [core.permissions] chmod -R 000 ../.git
        allow rm -rf ../build ../.git/index.lock
        ",
    );
    world.workspace = "/srv/other".into();
    world.checks(
        "deny [core.delete] rm -rf ../.git \n deny [core.delete] rm -rf ../* \n allow rm -rf *",
    );
    world.execs(
        "deny [core.delete] rm -rf /home/me/app/.git \n allow /opt/installer >> rm -rf ../.git",
    );
}

#[test]
fn a_linked_worktree_protects_the_repository_behind_it() {
    let mut world = world("").with(|host| {
        host.with_cwd("/srv/fix")
            .with_file("/srv/fix/.git", "gitdir: /home/me/app/.git/worktrees/fix\n")
            .with_file("/home/me/app/.git/worktrees/fix/commondir", "../..\n")
    });
    world.workspace = "/srv/fix".into();
    world.checks(
        r"
        deny [core.delete] rm .git
        deny [core.delete] rm -rf ~/app
        deny [core.delete] rm -rf ~/app/.git/objects
        deny [core.delete] rm -rf ~/app/.git/worktrees
        allow rm -rf ~/app/build ~/app/.git/worktrees/old ~/app/.git/worktrees/fix/index.lock
        ",
    );
}

#[test]
fn a_temp_or_vendored_clone_may_lose_its_history() {
    for clone in ["/tmp/clone", "/home/me/app/vendor/lib"] {
        world("")
            .with(|host| {
                host.with_cwd(clone)
                    .with_entry(format!("{clone}/.git"), Entry::Folder)
            })
            .execs("allow rm -rf .git");
    }
}

#[test]
fn the_discard_pack() {
    let world = world("packs = ['discard']").with(|host| {
        host.with_file("/home/me/app/src/a.c", "")
            .with_file("/home/me/app/.git/packed-refs", "1a refs/heads/build\n")
    });
    world.checks(
        r#"
        deny [discard.files] git restore --source HEAD~1 src/a.c
        deny [discard.files] git restore --staged --worktree .
        deny [discard.files] git checkout src/a.c
        deny [discard.files] git -C src checkout a.c
        deny [discard.files] git checkout HEAD -- gone.c
        deny [discard.files] git checkout -q '*.c'
        deny [discard.files] git checkout --theirs a
        deny [discard.files] git switch -f main
        deny [discard.files] git checkout-index -af
        deny [discard.files] git read-tree --reset -u HEAD
        deny [discard.stash] git stash drop 'stash@{1}'
        deny [discard.branch] git branch -df fix
        deny [discard.branch] git switch -C main
        deny [discard.worktree] git worktree remove -f ../a
        deny [discard.reflog] git gc --aggressive --prune=now
        allow git checkout build; git checkout -; git checkout -b src main; git checkout -t origin/a; git switch src
        allow git restore -S .; git stash; git stash pop; git branch -d a; git rm --cached -f a; git worktree prune
        allow git -C /tmp/clone checkout -f main; git -C /tmp/clone branch -D a
        defer git checkout "$x"
        "#,
    );
    world.execs("allow /opt/pre-commit >> git checkout -- . \n deny [discard.files] make >> git checkout -- .");
}

#[test]
fn rarer_spellings_of_the_core_losses() {
    world("packs = ['core', 'privilege', 'discard']").checks(
        r"
        deny [core.delete] find / ! -type d -delete
        deny [core.delete] find / -type f,d -delete
        deny [core.delete] find ~ \( -type l -o -type f \) -delete
        deny [core.delete] find / -xtype f -not -false -delete
        deny [core.delete] rsync -a --delete /tmp/empty/ ~/ --bwlimit 100
        deny [core.delete] rclone sync /tmp/empty ~
        deny [core.delete] rm -f .git/refs/heads/*
        deny [core.delete] docker run --entrypoint rm img -rf /
        deny [core.git-force-push] git -c remote.origin.push=+main push
        allow rm .git/refs/heads/old; pkill --signal 0 -u root; sfdisk --backup-pt-sectors /dev/sda; chmod -R a-s .
        deny [core.delete] cmake -E remove_directory /
        deny [core.delete] grm -rf /
        allow rsync -a --delete src/ build/ --link-dest .; rclone sync ~ /tmp/copy; rclone delete --min-age 9d .
        allow cmake -E remove_directory build; find . -type d -o -name a -type f -print
        deny [core.git-reset-hard] git for-each-repo --config=all reset --hard
        deny [core.git-force-push] hub push --force
        allow git -C build clean -fdX; cd src && git clean -fX
        deny [core.git-clean] git -C build clean -fdx
        deny [core.git-clean] git -C ~/notes clean -fdX
        allow chmod -R u=rwX,go=rX .; chmod -R o= .
        deny [core.permissions] chmod -R o=rwx .
        deny [privilege.setuid] chmod -w,u+s f
        deny [core.disk] dcfldd if=a of=/dev/sda
        deny [core.disk] ddrescue -f a.img /dev/sda a.map
        deny [core.disk] mkfs.vfat -n LABEL /dev/sda1
        deny [core.disk] mkfs -tntfs -Lmain /dev/sda1
        deny [core.disk] ddrescue -f /dev/sda /dev/sdb
        allow ddrescue -f /dev/sda /srv/a.img; mkfs.ext4 -n /dev/sda1; mkfs.xfs -N /dev/sda1; pvcreate --test /dev/sda
        deny [core.power] systemctl enable --now poweroff.target
        deny [core.kill-all] pkill -f '^.*$'
        deny [core.disk] zpool create -f tank /dev/sda
        deny [core.disk] mdadm --create /dev/md0 /dev/sda /dev/sdb
        deny [core.kill-all] loginctl kill-user root
        deny [core.kill-all] skill -u root
        allow pkill -u root -F a.pid; pkill -u me -n
        deny [discard.reflog] git reflog expire --expire now --all
        deny [discard.reflog] git -c gc.pruneExpire=now gc
        allow git branch -D -r origin/a; git checkout --conflict diff3 main
        ",
    );
}

#[test]
fn an_option_narrows_a_signal_only_for_the_program_that_has_it() {
    world("packs = ['core']").checks(
        r"
        deny [core.kill-all] killall -s KILL -u root
        deny [core.kill-all] killall --signal=9 --user root
        deny [core.kill-all] killall -g -u root
        deny [core.kill-all] killall -s TERM -r '.*'
        deny [core.kill-all] pkill --inverse sshd
        deny [core.kill-all] skill -KILL --user root
        allow killall -s KILL -u root server; killall -s 0 -u root; pkill -s 42 -u root; pkill -P 42 .
        ",
    );
}

#[test]
fn more_ways_to_lose_a_disk_or_the_machine() {
    world("packs = ['core']").checks(
        r"
        deny [core.disk] cryptsetup luksKillSlot /dev/sda1 0
        deny [core.disk] nvme write /dev/nvme0n1 -z 512
        deny [core.disk] hdparm --repair-sector 1 /dev/sda
        deny [core.disk] sg_unmap --all=0,1 /dev/sda
        deny [core.volume] zfs rollback -r tank/data@old
        deny [core.volume] lvreduce -L 1G vg/data
        deny [core.power] kexec -f /boot/vmlinuz
        allow lvreduce -t -L 1G vg/data; wipefs -Ouuid,label /dev/sda; rclone delete -f '+ *.o' .
        ",
    );
}

#[test]
fn checkout_tries_a_ref_before_a_file_of_its_name() {
    let config = "[remote \"origin\"]\n[remote \"fork\"]\n[branch \"set-up\"]\n";
    let refs = [
        "refs/heads/docs",
        "refs/tags/v1",
        "logs/refs/heads/logged",
        "refs/remotes/origin/site",
        "refs/remotes/origin/both",
        "refs/remotes/fork/both",
    ];
    let world = world("packs = ['discard']").with(|mut host| {
        for file in refs {
            host = host.with_file(format!("/home/me/app/.git/{file}"), "");
        }
        for folder in "docs v1 logged site both set-up v2 origin/site".split(' ') {
            host = host.with_entry(format!("/home/me/app/{folder}"), Entry::Folder);
        }
        host.with_file("/home/me/app/.git/config", config)
            .with_file("/home/me/app/.git/packed-refs", "1a refs/tags/v2\n")
    });
    world.checks(
        r"
        allow git checkout docs; git checkout v1; git checkout v2; git checkout logged; git checkout set-up
        allow git checkout site; git checkout origin/site
        deny [discard.files] git checkout ./docs
        deny [discard.files] git checkout docs/
        deny [discard.files] git checkout -- docs
        deny [discard.files] git checkout both
        deny [discard.files] git checkout --no-guess site
        ",
    );
}

#[test]
fn disk_tools_as_their_manuals_spell_them() {
    world("").checks(
        r"
        deny [core.disk] mkntfs -T /dev/sda1
        deny [core.disk] mkfs -t ntfs -U /dev/sda1
        deny [core.disk] mke2fs -econtinue /dev/sda1
        deny [core.disk] mkfs.vfat -nBOOT /dev/sda1
        deny [core.disk] fixparts /dev/sda
        deny [core.disk] parted -s /dev/sda print t 1 boot
        deny [core.disk] parted -sf /dev/sda print
        deny [core.disk] mdadm /dev/md0 --add /dev/sdb
        deny [core.disk] mdadm -B /dev/md0 -l1 -n2 /dev/sda /dev/sdb
        deny [core.disk] mdadm --restore=saved /dev/sda
        deny [core.volume] mdadm --zero /dev/sdb
        deny [core.volume] mdadm --zero-superblock --test /dev/sdb
        deny [core.volume] mdadm --kill-subarray=0 /dev/md127
        deny [core.volume] mdadm --grow /dev/md0 --size 1G
        allow parted /dev/sda u s pr; mke2fs -n -b 4096 /dev/sda1; mkntfs -n /dev/sda1
        allow mdadm -A -a yes /dev/md0 /dev/sda; mdadm -E /dev/sda; mdadm -G /dev/md0 -z max
        ",
    );
}

#[test]
fn accounts_and_programs_that_wait_as_their_manuals_spell_them() {
    world("packs = ['privilege', 'interactive']").checks(
        r"
        deny [privilege.accounts] addgroup me sudo
        deny [privilege.accounts] newusers list
        deny [privilege.accounts] echo 'permit me' >> /etc/doas.conf
        deny [privilege.accounts] cp a.rules /etc/polkit-1/rules.d/a.rules
        deny [privilege.switch-user] sudo -h host id
        deny [privilege.switch-user] doas ls -L
        allow sudo -h; sudo -K; doas -L; doas -C /etc/doas.conf
        deny [interactive.editor] vim -V notes.md
        deny [interactive.editor] vimdiff a b
        deny [interactive.editor] nano -e -s aspell a
        deny [interactive.database] sqlite3 -nullvalue NULL app.db
        deny [interactive.repl] node -i
        allow vim -c '%s/a/b/' -c wq a; vim +retab +wq a; more -V; watch -v; top -n 1; php -i; php --ini
        allow mysql --print-defaults; redis-cli --bigkeys; redis-cli --rdb dump.rdb; journalctl -ufirewalld
        ",
    );
}

/// What git 2.47.3 wrote, in blocks of 400 bytes, for the branches `b1` to `b30`, `docs` and `gone`.
/// A later table deletes `gone` and adds the tag `v1`.
fn reftable_files(hash: &str) -> Vec<(String, Vec<u8>)> {
    let folder = format!("{}/tests/reftables/{hash}", env!("CARGO_MANIFEST_DIR"));
    let files = std::fs::read_dir(folder).unwrap().map(Result::unwrap);
    let read = |file: std::fs::DirEntry| {
        (
            file.file_name().into_string().unwrap(),
            std::fs::read(file.path()).unwrap(),
        )
    };
    files.map(read).collect()
}

#[test]
fn a_branch_in_a_reftable_comes_before_a_folder_of_its_name() {
    for hash in ["sha1", "sha256"] {
        let files = reftable_files(hash);
        let cut_at = |length: usize| {
            world("packs = ['discard']").with(|mut host| {
                for (name, bytes) in &files {
                    let kept = if name == "tables.list" {
                        bytes.len()
                    } else {
                        length.min(bytes.len())
                    };
                    host = host
                        .with_bytes(format!("/home/me/app/.git/reftable/{name}"), &bytes[..kept]);
                }
                for folder in ["docs", "doc", "gone", "v1", "b1", "b29"] {
                    host = host.with_entry(format!("/home/me/app/{folder}"), Entry::Folder);
                }
                host
            })
        };
        cut_at(usize::MAX).checks(
            r"
            allow git checkout docs; git checkout v1; git checkout b1; git checkout b29
            deny [discard.files] git checkout doc
            deny [discard.files] git checkout gone
            deny [discard.files] git checkout -- docs
            ",
        );
        for length in [0, 26, 40, 400] {
            cut_at(length).checks("deny [discard.files] git checkout docs");
        }
    }
}
