//! The `host` pack: what the agent did not start.

use execgate_policy::{Action, Aim, HarmfulSignal, Listed, Victim};

use crate::world::{World, world, written};

fn asking() -> World {
    world("packs = ['core', 'host']\n[actions]\nhost = 'ask'")
}

#[test]
fn crontabs_services_and_the_firewall() {
    asking().checks(
        r#"
        ask [host.crontab] crontab -r
        ask [host.crontab] sudo crontab -u www -r
        ask [host.crontab] echo "" | crontab -
        ask [host.crontab] crontab - </dev/null
        ask [host.crontab] rm -f /var/spool/cron/crontabs/me
        allow crontab -l; crontab -u root -l; crontab jobs; crontab -l | grep -v old | crontab -
        allow (crontab -l 2>/dev/null || true) | crontab -; crontab -l || echo ""
        ask [host.service] systemctl disable --now postgresql
        ask [host.service] sudo systemctl --no-block stop nginx
        ask [host.service] systemctl --dry-run mask ssh
        ask [host.service] systemctl kill docker
        ask [host.service] service postgresql stop
        ask [host.service] update-rc.d -f ssh remove
        allow systemctl start a; systemctl restart a; systemctl reload a; systemctl unmask a; systemctl status stop
        allow systemctl kill -s HUP nginx; systemctl --user stop app; systemctl --root=image disable a; systemctl stop --help
        allow service postgresql restart; service --status-all; update-rc.d ssh enable
        ask [host.firewall] iptables -F
        ask [host.firewall] sudo iptables -w -t nat -F POSTROUTING
        ask [host.firewall] ip6tables --flush -t mangle
        ask [host.firewall] nft 'flush ruleset'
        ask [host.firewall] nft delete table inet filter
        ask [host.firewall] ufw disable
        allow iptables -S; iptables -A INPUT -f -j DROP; iptables -F MINE; nft -c flush ruleset; ufw --dry-run reset; ufw reload
        "#,
    );
}

#[test]
fn all_containers_and_not_some() {
    asking().checks(
        r"
        ask [host.containers] docker rm -f $(docker ps -aq)
        ask [host.containers] docker container rm `docker container ls -a -q`
        ask [host.containers] sudo docker kill $(sudo docker ps -q) 2>/dev/null
        ask [host.containers] docker ps -qa | xargs -r docker rm -f
        ask [host.containers] docker ps -aq | xargs -I{} docker rm -f {}
        ask [host.containers] ids=$(docker ps -aq); docker stop $ids
        ask [host.containers] for c in $(docker ps --all --quiet); do docker rm -f $c; done
        ask [host.containers] bash -c 'docker rm -f $(docker ps -aq)'
        ask [host.containers] podman rm -af
        ask [host.containers] podman stop --all
        allow docker rm -f web db; docker stop web; docker ps -aq; docker compose down; docker compose rm -f
        allow docker ps -aq | wc -l; docker rm web
        allow docker restart $(docker ps -q)
        ",
    );
    for some in [
        "docker rm -f $(docker ps -aq --filter name=test)",
        "docker ps -aq -f status=exited | xargs docker rm",
        "docker ps -a | grep test | cut -c-12 | xargs docker rm",
        "docker rm $(docker ps -lq)",
    ] {
        assert_eq!(asking().decide_command(some).asks, [], "{some}");
    }
}

#[test]
fn only_without_a_gate_is_pkill_judged_by_its_text() {
    let mut world = asking();
    world.checks("allow pkill node; killall -9 node");
    world.execs("allow pkill node");
    world.policy.expect_no_gate();
    world.checks(
        r"
        ask [host.signal] pkill node
        ask [host.signal] sudo pkill -9 -f 'npm run dev' || true
        ask [host.signal] killall -s KILL node
        allow pkill -0 node; pkill --signal 0 node; pkill -CONT node; killall -l; pkill --help; pgrep node; kill 4242
        allow pkill -P $$; docker exec web pkill node
        ",
    );
}

#[test]
fn no_action_lets_a_signal_reach_a_guard() {
    let decide = |shell: &str, hits_guard| {
        let signal = HarmfulSignal {
            number: 9,
            target: -1,
            victims: vec![Victim {
                pid: 7,
                name: "node".into(),
                is_guess: false,
            }],
            hits_guard,
        };
        written(&world(shell).decide(Action::HarmfulSignal(&signal)))
    };
    for action in ["warn", "ask", "deny"] {
        let shell = format!("packs = ['host']\n[actions]\nhost = '{action}'");
        assert_eq!(decide(&shell, false), format!("{action} [host.signal]"));
        assert_eq!(decide(&shell, true), "deny [host.signal]");
    }
    assert_eq!(decide("packs = ['core']", true), "allow");
}

#[test]
fn a_commands_words_tell_who_is_next() {
    let all = [
        (11, "node", "node vite.js"),
        (12, "node", "node editor.js"),
        (13, "nodemon", "nodemon"),
        (14, "python3", "python3 app.py"),
        (15, "a-very-long-nam", "a-very-long-name"),
    ]
    .map(|(pid, name, line)| Listed {
        pid,
        name: name.into(),
        argv: line.split(' ').map(Into::into).collect(),
    });
    for (text, next) in [
        ("pkill node", &[11, 12, 13][..]),
        ("pkill -9 -x node", &[11, 12]),
        ("sudo pkill -if 'VITE|app.py'", &[11, 14]),
        ("killall node a-very-long-name", &[11, 12, 15]),
        ("eval 'pkill -f vite; pkill python'", &[11, 14]),
        ("sleep 12; kill -15 11 14; kill -0 13", &[11, 14]),
        ("for p in 11 13; do kill $p; done", &[11, 13]),
        ("kill $(pgrep -x node) $(pidof python3)", &[11, 12, 14]),
        ("ps ax | grep '[.]js' | grep -v app | xargs kill", &[11, 12]),
        ("pgrep node; kill 11", &[11]),
        ("grep app log; fuser -k 3000/tcp", &[]),
        ("pkill '('", &[]),
    ] {
        let chosen = Aim::read(&[text.into()])
            .choose(&all[0], &all)
            .unwrap_or_default();
        assert_eq!(
            Vec::from_iter(chosen.iter().map(|it| it.pid)),
            next,
            "{text}"
        );
    }
}
