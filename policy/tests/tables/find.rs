//! What `find` hands on, where its starting points and tests bound that.

use crate::world::{World, world};

fn repository(shell: &str) -> World {
    world(shell).with(|host| {
        host.with_file("/home/me/app/.git/HEAD", "")
            .with_file("/home/me/app/.git/objects/pack/a.pack", "")
            .with_file("/home/me/app/.git/objects/1a/2b", "")
            .with_file("/home/me/.config/execgate/policy.toml", "")
    })
}

#[test]
fn starts_and_tests_keep_the_paths_from_what_rules_name() {
    repository("").checks(
        r#"
        allow find . -name '*.pyc' -exec rm -rf {} +
        allow make; find . \( -iname '*.o' -o -name __pycache__ \) -exec rm -rf {} +
        allow find build /tmp/a -mtime +7 -exec rm -rf {} \;
        allow find . -maxdepth 1 -type f -mtime +7 -exec rm {} +
        allow find . -type f -exec chmod 644 {} +
        allow find . -path ./.git -prune -o -name '*.py' -exec sed -i s/a/b/ {} +
        allow find src -name '*.c' -exec mv {} build \;
        defer find . -name .git -exec rm -rf {} +
        defer find . -iname '.G*' -exec rm -rf {} +
        defer find . -name 'b*' -exec rm {} +
        defer find . -name '[sb]*' -exec rm -rf {} +
        defer find src build -maxdepth 0 -exec rm -rf {} +
        defer find . -type d -exec rm -rf {} +
        defer find . -mtime +7 -exec rm {} +
        deny [core.delete] find . ! -name '*.c' -exec rm {} +
        deny [core.delete] find . -name '*.o' -o -exec rm {} +
        defer find . \( -name '*.o' -o -size +1 \) -exec rm {} +
        defer find ~ -name '*.toml' -exec sed -i s/a/b/ {} +
        defer find ~ -type f -exec chmod 644 {} +
        defer find ~ -type f -exec truncate -s0 {} +
        defer find / -exec chmod 777 {} +
        defer find /dev -name 'sd*' -type b -exec shred {} +
        defer find build/home/ -name app -exec rm -rf {} +
        defer find build -name a -exec shred {} +
        defer find -L build -name a -exec rm -rf {} +
        defer find "$a" -name a -exec rm -rf {} +
        defer find . -name $a -exec rm -rf {} +
        defer find build -name a -exec rm -rf {}/../.. \;
        defer find . -name .execgate.toml -exec mv {} . \;
        "#,
    );
    repository("packs = ['workspace']")
        .checks("allow find . -name a -exec rm {} + \n defer find .. -name a -exec rm {} +");
}

#[test]
fn xargs_keeps_the_bound_only_between_nuls() {
    repository("").checks(
        r"
        allow find . -name '*.pyc' -print0 | xargs -0 rm -f
        allow find build -type f -print0 2>/dev/null | xargs -0 -I % chmod 644 %
        defer find . -name '*.pyc' | xargs rm -rf
        defer find . -name '*.pyc' -print0 | xargs rm -rf
        defer find . -name '*.pyc' -print0 -o -print0 | xargs -0 rm -rf
        defer find . -printf %h -name '*.pyc' -print0 | xargs -0 rm -rf
        defer find build -print0 | sed -z s/build// | xargs -0 rm -rf
        defer find build -print0 2>&1 | xargs -0 rm -rf
        defer find build -print0 | xargs -0 -a list rm -rf
        defer find app -print0 | (cd ..; xargs -0 rm -rf)
        defer { ls; find build -print0; } | xargs -0 rm -rf
        ",
    );
}

#[test]
fn tests_that_spare_only_some_files_do_not_spare_the_history() {
    let world = repository("");
    world.checks(
        r#"
        deny [core.delete] find . -name '*.o' -o -delete
        deny [core.delete] find -type f -not \( -iname '*.C' -o -name '*.h' \) -delete
        deny [core.delete] find . ! -path './src/*' -delete
        deny [core.delete] find ~/app/ -mindepth 1 ! -regex '.*\.c' -delete
        deny [core.delete] find . -regextype posix-extended ! -regex '.*\.(c|h)' -delete
        deny [core.delete] find . ! -path '.git/*' -delete
        deny [core.delete] find . -depth -name .git -prune -o -type f -delete
        deny [core.delete] cd src && find .. -name '*.pack' -delete
        deny [core.delete] find .git -maxdepth 1 ! -name config -delete
        deny [core.delete] find . -type f -mtime +7 -delete
        deny [core.delete] find . -size +100M -delete
        deny [core.delete] find /etc ! -name '*.conf' -delete
        deny [core.delete] ssh host find / -name '*.keep' -o -delete
        allow find . -name '*.o' -delete -o -name '*.a' -delete; find . -name '*.log' -mtime +7 -delete
        allow find . ! -path './.git/*' ! -name '*.c' -delete; find . ! -path '*/.git*' -mtime +7 -delete
        allow find src ! -name '*.c' -delete; find . -maxdepth 1 -type f ! -name '*.c' -delete
        allow find . -type d ! -name src -empty -delete; find . -size 0 -delete; find . -type l ! -name a -delete
        allow find .git -name '*.lock' -delete; find /var/log -mtime +7 -delete; find ~/notes ! -name '*.md' -delete
        allow find . -regex '.*\.\(o\|a\)' -delete; find . ! -name '*.c' -print
        allow find . -name '*.o' -print -delete > ~/removed 2>/dev/null
        "#,
    );
    world.execs("deny [core.delete] find . -name *.o -o -delete \n allow find . -name *.o -delete");
}

#[test]
fn a_folder_without_history_may_be_thinned_out() {
    world("").checks("allow find . -name '*.jpg' -o -delete; find . -mtime +7 -delete");
}
