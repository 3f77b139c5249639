//! What holds where a policy says nothing.

use execgate_policy::{Policy, Source, Unattended};

use crate::world::{World, world};

const IRREVERSIBLE: &str = "ask [cloud.terraform] terraform destroy
    ask [database.drop] dropdb shop
    ask [remote.git] git push -d origin fix
    deny [core.delete] dropdb shop; rm -rf /";

fn layered(files: &[(&str, &str)]) -> Result<World, String> {
    let source = |&(name, text): &(&str, &str)| Source {
        name: name.into(),
        text: text.into(),
    };
    let policy = Policy::from_sources(&Vec::from_iter(files.iter().map(source)));
    let mut world = world("");
    world.policy = policy.map_err(|error| error.to_string())?;
    Ok(world)
}

fn actions(policy: &Policy) -> Vec<(String, &'static str)> {
    let rules = policy.rules().into_iter();
    rules.map(|rule| (rule.id, rule.action)).collect()
}

#[test]
fn the_built_in_policy_is_a_written_one() {
    let builtin = Policy::builtin();
    let text = &builtin.sources()[0].text;
    let listed = Policy::STARTER.replace("# packs = ", "packs = ");
    assert_ne!(listed, Policy::STARTER);
    // Other text takes the TOML reader, which has to agree with the short cut.
    let reread = format!("{text}\n");
    for text in [text, &reread, "version = 1", Policy::STARTER, &listed] {
        let world = World::of(text);
        world.checks(IRREVERSIBLE);
        assert_eq!(actions(&world.policy), actions(&builtin), "{text}");
        let [own, built_in] = [&world.policy, &builtin].map(|it| format!("{:?}", it.settings()));
        assert_eq!(own, built_in);
        assert_eq!(world.policy.lint(), []);
        assert!(world.policy.lacking_packs().is_empty());
        let decided = world.decide_command("dropdb shop");
        let asked = &decided.decision.rule().unwrap().asked[0];
        assert_eq!(asked.terms.unattended, Unattended::Refuse);
    }
}

#[test]
fn any_entry_of_actions_comes_before_a_default() {
    world("blocked_commands = ['telnet']").checks(IRREVERSIBLE);
    world("[actions]\n'*' = 'warn'")
        .checks("warn [database.drop] dropdb a \n warn [core.delete] rm -rf /");
    world("[actions]\n'*' = 'deny'").checks("deny [database.drop] dropdb a");
    world("[actions]\n'cloud.terraform' = 'deny'\nremote = 'warn'").checks(
        "deny [cloud.terraform] terraform destroy
         ask [cloud.helm] helm uninstall a
         warn [remote.git] git push -d origin fix",
    );
    world("[[rule]]\nid = 'cloud.mine'\nprogram = 'zap'\nmessage = 'No.'")
        .checks("deny [cloud.mine] zap");
}

#[test]
fn a_list_of_packs_and_a_kesoku_file_keep_their_meaning() {
    let listed = world("packs = ['core', 'cloud']");
    listed.checks("deny [cloud.terraform] terraform destroy \n allow dropdb a");
    let lacking = listed.policy.lacking_packs();
    assert!(lacking.contains(&"database") && !lacking.contains(&"cloud"));
    for kesoku in ["[shell]", "[agent]\nname = 'a'"] {
        let world = World::of(kesoku);
        world.checks("allow terraform destroy; git reset --hard");
        assert!(world.check("chmod +x a").starts_with("deny"));
    }
}

#[test]
fn other_files_gain_no_packs_so_the_users_exceptions_reach_them() {
    let own = "version = 1\ninclude = ['team']\n[shell]\ndisabled_rules = ['remote.git']\n\
               [[except]]\nrule = 'database'\noperands = 'scratch'";
    let others = ["team", "system", "/home/me/app/.execgate.toml"].map(|it| (it, "version = 1"));
    let world = layered(&[&[("own", own)], &others[..]].concat()).unwrap();
    world.checks("allow dropdb scratch; git push -d origin fix \n ask [database.drop] dropdb shop");
    let bare = [("own", "version = 1\nshell.packs = []"), others[1]];
    (layered(&bare).unwrap()).checks("deny [core.delete] rm -rf / \n allow dropdb shop");
}

#[test]
fn a_file_with_no_key_and_no_table_is_an_error() {
    for text in ["", "\n", "\u{feff}# version = 1\r\n \r\n"] {
        for files in [&[("a", text)][..], &[("own", "version = 1"), ("a", text)]] {
            let error = layered(files).err().unwrap();
            assert!(error.starts_with("a:1: the file is empty"), "{error}");
        }
    }
}

#[test]
fn discarding_asks_only_where_nothing_is_kept() {
    let unkept = |shell: &str| {
        let mut world = world(shell);
        assert_eq!(world.policy.lint(), []);
        world.checks("allow git restore .; git stash drop");
        world.policy.expect_nothing_kept();
        world
    };
    let asks = "ask [discard.files] git restore . \n ask [discard.stash] git stash drop";
    unkept("").checks(asks);
    world("[undo]\nenabled = false").checks(asks);
    unkept("packs = ['core']").checks("allow git restore .");
    unkept("[actions]\ndiscard = 'warn'").checks("warn [discard.files] git restore .");
    unkept(
        "disabled_rules = ['discard.files']\n[[except]]\nrule = 'discard.branch'\noperands = 'tmp'",
    )
    .checks("allow git restore .; git branch -D tmp \n ask [discard.branch] git branch -D fix");
}
