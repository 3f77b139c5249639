//! A command is found behind options, launchers and programs that the data does not list.

use crate::world::{NAMES, world};

#[test]
fn an_unknown_option_is_read_both_ways() {
    world(r#"packs = ["core", "cloud"]"#).checks(
        r#"
        deny [core.delete] systemd-run --on-boot 5 rm -rf /
        deny [core.delete] ssh -P tag host rm -rf /
        deny [core.delete] kubectl debug p --target app -- rm -rf /
        deny [core.delete] docker run --oom-kill-disable img rm -rf /
        deny [core.delete] systemd-run --new 5 --newer 6 --newest rm -rf /
        deny [core.delete] ssh -Z tag host rm -rf /
        deny [core.delete] ssh -ZtagN host rm -rf /
        deny [core.delete] timeout --new 1 5 sudo --new a rm -rf /
        deny [core.delete] docker run --new img rm -rf /
        deny [core.delete] docker run -Zit img rm -rf /
        deny [core.delete] docker run --new a --newer img rm -rf /
        deny [core.delete] docker --new a --newer b exec box rm -rf /
        deny [core.delete] docker run --vol img rm -rf /
        deny [core.delete] kubectl exec -f pod.yaml -- rm -rf /
        deny [core.delete] kubectl --new a --newer b exec p --newest c -- rm -rf /
        deny [core.delete] xargs --new 1 rm -rf /
        deny [core.git-reset-hard] git --new a --newer b reset --hard
        deny [core.git-reset-hard] git --new a --newer b rebase -x 'git reset --hard'
        deny [cloud.aws] aws --color off ec2 terminate-instances
        deny [cloud.kubectl] kubectl --new exec delete pod a
        deny [core.git-reset-hard] git --new log reset --hard
        defer sudo --new git rm -rf .
        allow sudo -H git rm -rf .; ssh -t host git rm -r /; strace -f echo rm -rf /
        allow docker run --name a alpine/git reset --hard; docker run --new a img ls
        allow git --new log -- reset; kubectl --new a get pods
        "#,
    );
    let options = "--new a ".repeat(200);
    world("").checks(&format!("defer docker run {options} img ls"));
}

#[test]
fn launchers_of_projects_and_packages() {
    world(r#"packs = ["core", "cloud"]"#).checks(
        r#"
        deny [core.git-reset-hard] npx -c 'git reset --hard'
        deny [core.git-reset-hard] direnv exec . git reset --hard
        deny [core.delete] npm exec -- rm -rf ~
        deny [cloud.terraform] terragrunt run --all destroy
        deny [cloud.terraform] terragrunt run-all destroy
        deny [cloud.terraform] terragrunt stack run destroy
        deny [cloud.terraform] terragrunt run --all -- apply -auto-approve
        deny [core.delete] npm x --call='rm -rf ~'
        deny [core.delete] pnpm -r exec rm -rf ~
        deny [core.delete] pnpm -c exec 'ls; rm -rf ~'
        deny [core.delete] yarn exec rm -rf ~
        deny [core.delete] bun exec 'rm -rf ~'
        deny [core.delete] mise x node@20 python@3 -- rm -rf ~
        deny [core.delete] mise exec -c 'rm -rf ~'
        deny [core.delete] uvx --from a rm -rf ~
        deny [core.delete] conda run --no-capture-output -n a rm -rf ~
        deny [core.delete] bundle exec 'rm -rf ~'
        deny [core.delete] dotenv -e .env -- rm -rf ~
        deny [core.delete] dotenv run rm -rf ~
        deny [core.delete] nix-shell -p a --run 'rm -rf ~'
        deny [core.delete] nix develop .#a -c rm -rf ~
        deny [core.delete] aws-vault exec prod -- rm -rf ~
        deny [core.delete] cross-env A=1 rm -rf ~
        deny [core.delete] gcloud compute ssh vm --command 'rm -rf /'
        deny [core.git-reset-hard] fd -t d lib -x git -C {} reset --hard
        defer pnpm --filter lib exec rm -rf ./*
        defer lerna exec -- rm -rf ./*
        allow npx tsc -p .; npm test; pnpm rm -r .; yarn build; bun run dev; direnv allow .
        allow terragrunt run --all plan; mise exec -- ls; corepack enable; python -m pytest -k reboot
        "#,
    );
}

#[test]
fn rules_see_through_launchers_and_still_see_the_launcher() {
    let rule = |id: &str, keys: &str| format!("[[rule]]\nid = '{id}'\nmessage = 'No.'\n{keys}\n");
    let rules = [
        rule("prisma", "program = 'prisma'\nsubcommand = 'migrate reset'"),
        rule("rails", "program = 'rails'\noperands = 'db:drop'"),
        rule("django", "program = 'django'\nsubcommand = 'flush'"),
        rule(
            "npx",
            "program = 'npx'\nsubcommand = 'vercel'\nflags = '--prod'",
        ),
        rule("pnpm", "program = 'pnpm'\nsubcommand = 'deploy'"),
    ];
    let world = world(&rules.concat());
    world.checks(
        "deny [prisma] npx prisma migrate reset
         deny [prisma] npx -y prisma@5.1 migrate reset --force
         deny [prisma] npx @acme/prisma@latest migrate reset
         deny [prisma] pnpm prisma migrate reset
         deny [prisma] pnpm --filter db dlx prisma@5 migrate reset
         deny [prisma] yarn prisma migrate reset
         deny [prisma] yarn run prisma migrate reset
         deny [prisma] yarn workspace db prisma migrate reset
         deny [prisma] bunx --bun prisma migrate reset
         deny [prisma] bun prisma migrate reset
         deny [prisma] docker compose exec web npx prisma migrate reset
         deny [rails] bundle exec rails db:drop
         deny [django] python3 -u -m django flush
         deny [django] uv run -m django flush
         deny [django] poetry run python -mdjango flush
         deny [npx] npx vercel --prod
         deny [pnpm] pnpm deploy
         allow npx prisma migrate dev; python a.py -m django; yarn add prisma",
    );
    world.execs("deny [django] python3 -m django flush \n allow python3 -m django check");
}

#[test]
fn an_allowlist_leaves_a_launchers_own_search_to_the_gate() {
    world("mode = 'allowlist'\nallowed_commands = ['npx', 'git', 'python3', 'rg', 'tool', 'pnpm']")
        .checks(
            "defer npx tsc
             deny [allowlist] git -c core.pager=unlisted log
         defer rg --pre unlisted x
         allow python3 -m pytest; tool -- a b; pnpm build",
        );
}

#[test]
fn programs_named_by_flags() {
    world(NAMES).checks(
        r#"
        deny [blocked_commands:rm] rg --pre rm x .
        deny [blocked_commands:rm] rg --pre=/bin/rm x
        deny [blocked_commands:rm] tar -xf a --to-command 'rm -f'
        deny [blocked_commands:rm] tar -cIrm -f a b
        deny [blocked_commands:rm] tar cf a b --checkpoint=1 --checkpoint-action=exec='rm x'
        deny [blocked_commands:rm] rsync -ae rm a h:b
        deny [blocked_commands:rm] sort --compress-prog=rm a
        deny [blocked_commands:rm] ssh -o ProxyCommand='rm x' host ls
        deny [blocked_commands:rm] scp -o 'proxycommand rm x' a h:b
        deny [blocked_commands:rm] make SHELL=rm
        deny [blocked_commands:rm] git -c core.pager=rm log
        deny [blocked_commands:rm] git -c credential.helper='!rm x' fetch
        deny [blocked_commands:rm] git fetch --upload-pack 'rm x' .
        deny [blocked_commands:rm] git difftool -x rm
        deny [blocked_commands:rm] git grep -Orm x
        deny [blocked_commands:rm] man -P rm ls
        deny [blocked_commands:rm] go test -exec rm
        deny [blocked_commands:rm] zip -T -TT rm a b
        defer rg --pre sh x
        defer rsync --rsync-path='rm x; rsync' a h:b
        defer rg --pre "$tool" x
        defer GIT_SSH_COMMAND='rm x' git fetch
        defer env PAGER=rm git log
        defer git config alias.x '!rm x'
        allow rg --pre pdftotext rm; rg --pre-glob rm x; tar -I 'xz -9' -cf rm kill; make SHELL=/bin/bash CC=gcc format
        allow rsync -e 'ssh -p 22' a h:b; ssh -o ProxyCommand='ssh -W %h:%p jump' host ls; PAGER=cat git log
        "#,
    );
}

#[test]
fn an_unlisted_program_may_run_what_its_arguments_spell() {
    world("").checks(
        r#"
        deny [core.delete] wrap -- rm -rf /
        deny [core.git-reset-hard] wrap --env a -- sh -c 'git reset --hard'
        defer wrap -- reboot
        defer wrap rm -rf /
        defer wrap rm -rf "$dir"
        defer wrap -n 3 /usr/bin/git reset --hard
        defer wrap --run 'cd / && rm -rf usr'
        defer wrap --run='git push -f'
        defer wrap 'npm test' 'git clean -fd'
        defer python3 wrap.py -- rm -rf /
        defer cargo watch -s 'git reset --hard'
        defer aws ecs execute-command --command 'rm -rf /'
        defer vim -es -c '!rm -rf /'
        defer gh codespace ssh -- rm -rf /
        allow wrap rm -rf build; wrap -- git status; wrap 'never run rm -rf /'; wrap src/reboot
        allow echo rm -rf /; grep -r 'rm -rf /' .; man reboot; ls -- reboot; touch rm -r /
        allow git commit -m 'git reset --hard'; git rm -rf .; gh pr create -b 'rm -rf /'
        "#,
    );
    world(NAMES).checks(
        "defer wrap rm x
         defer wrap --pre=rm
         defer wrap -- format src
         defer yarn format
         allow ruff format .; docker kill a; cargo test -- kill; pytest -k format; aws s3 rm a",
    );
}

#[test]
fn unusual_grammar() {
    world("").checks(
        "deny [core.delete] find -- / -delete
         deny [core.delete] find -L -O3 -D tree -- / -delete
         deny [core.delete] find / -new -delete
         deny [core.delete] find / -name a , -delete
         deny [core.delete] find / -fprint log -delete
         deny [core.permissions] chmod -R -777 /usr
         deny [core.permissions] chmod -022 -R /usr
         deny [core.permissions] chmod -R -u+x,o-w /usr
         deny [core.kill-all] pkill -uroot
         deny [core.kill-all] pkill -9 -U0
         deny [core.kill-all] pkill -STOP -eu root
         deny [core.kill-all] pkill -sigterm -f .
         deny [core.kill-all] killall -uroot
         allow pkill -uroot nginx; pkill -USR1 nginx; pkill -term -P1; find / -name -delete",
    );
}

#[test]
fn globs_have_classes() {
    let rule = |glob: &str| {
        world(&format!(
            "[[rule]]\nid = 'a'\nmessage = 'No.'\nprogram = 'tag'\noperands = '{glob}'"
        ))
    };
    for (glob, matched, unmatched) in [
        ("v[0-9]", "v1", "v-"),
        ("v[[:digit:]_-]", "v-", "v:"),
        ("[^[:upper:]]?", "éé", "Aé"),
        ("[[:punct:]]", "!", "a"),
        ("[]a]**b", "]/.b", "b"),
        ("a[b", "a[b", "ab"),
        (r"{a,b}\*", r"{a,b}\c", "a*"),
    ] {
        rule(glob).checks(&format!(
            "deny [a] tag '{matched}' \n allow tag '{unmatched}'"
        ));
    }
    world("").checks("deny [core.delete] rm -rf /[[:lower:]]sr");
    world("").checks(&format!("defer rm -rf /{}", "[".repeat(16_000)));
}

#[test]
fn a_command_in_another_language_or_an_unlisted_option_is_suspected() {
    world("packs = []\nblocked_commands = ['rm']").checks(
        r#"
        defer sed '1e rm x' f
        defer awk 'BEGIN { system("rm x") }'
        defer awk '{ print | "rm x" }'
        defer psql -c '\! rm x'
        defer psql -c "copy t to program 'rm x'"
        defer sqlite3 a.db <<< '.shell rm x'
        defer mysql -e 'system rm x'
        defer vim '+!rm x'
        defer socat - 'SYSTEM:rm x'
        defer gdb -ex 'shell rm x'
        defer git clone 'ext::rm x'
        defer tmux send-keys 'rm x' Enter
        defer mysql --pager=rm
        defer npm test --script-shell rm
        defer svn diff --diff-cmd rm
        defer git daemon --access-hook=rm
        deny [blocked_commands:rm] gdb --args rm x
        allow sed 's/the rm x/y/' f; sed '/e rm/d' f; awk '/rm x/ { print "rm x" }'; psql -c "select 'rm x'"
        allow echo --pager=rm; git commit -m --editor=rm; npm test --script-shell bash; echo 'e rm x' | sed p
        "#,
    );
}

#[test]
fn the_command_starts_where_the_manual_says() {
    world("").checks(
        r#"
        deny [core.delete] runuser -l -c 'rm -rf /' app
        deny [core.delete] runuser -l app -c 'rm -rf /'
        deny [core.delete] runuser - app -c 'rm -rf /'
        deny [core.delete] runuser -u app -- rm -rf /
        deny [core.delete] sg - docker -c 'rm -rf /'
        deny [core.delete] setarch -X rm -rf /
        deny [core.delete] setarch --uname-2.6 rm -rf /
        deny [core.delete] setarch x86_64 -R rm -rf /
        deny [core.delete] ltrace -S rm -rf /
        deny [core.delete] ltrace -b -x main -D 1 rm -rf /
        deny [core.delete] bwrap --overlay-src a --overlay b c /d rm -rf /
        deny [core.delete] echo 'rm -rf /' | unshare -r
        deny [core.delete] echo 'rm -rf /' | nsenter -t 1 -a
        deny [core.delete] echo 'rm -rf /' | pkexec
        deny [core.delete] echo 'rm -rf /' | at -qd now
        deny [core.delete] tmux run-shell -d 5 'rm -rf /'
        deny [core.delete] tmux if -t a 'rm -rf /' 'display done'
        deny [core.delete] tmux popup -d /tmp -E 'rm -rf /'
        deny [core.delete] tmux respawnp -k 'rm -rf /'
        deny [core.delete] tmux pipe-pane -o 'rm -rf /'
        deny [core.delete] watchexec -c reset rm -rf /
        deny [core.delete] watchexec -c rm -rf /
        ask [database.reset] pnpm recursive exec prisma migrate reset
        ask [database.reset] pnpm m exec prisma migrate reset
        ask [database.reset] dotenv -c production -- prisma migrate reset
        ask [database.reset] dotenv -c -- prisma migrate reset
        ask [database.reset] dnx dotnet-ef@10 database drop
        ask [database.reset] dotnet dnx dotnet-ef -- database drop
        ask [database.reset] dotnet tool exec dotnet-ef@10.0.0 database drop
        allow doas -C /etc/doas.conf rm -rf /; pnpm recursive install; pnpm find / -delete
        allow parallel --dry-run rm -rf / ::: a
        "#,
    );
}
