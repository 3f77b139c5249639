use execgate_policy::quote;

use super::*;

/// Each `«...»` is a secret.
const COMMANDS: &[&str] = &[
    "deploy --password «hunter2» --verbose",
    "deploy --api-key=«hunter2» x",
    "deploy --token '«hunter2 hunter2»' x",
    "deploy -storepass «hunter2» x",
    "env AWS_SECRET_ACCESS_KEY=«hunter2» PGPASSWORD=«hunter2» psql",
    "env DB_PASS='«hunter2 hunter2»' SECRET_KEY_BASE=«hunter2» rails",
    "docker run -e 'MYSQL_PWD=«hunter2 hunter2»' --env=apiKey=«hunter2» image",
    "java -Ddb.password=«hunter2» Main",
    "curl -H 'Authorization: «Bearer hunter2»' host",
    "curl -H 'Cookie: «a=hunter2; b=hunter2»' -H X-Api-Key:«hunter2» host",
    "curl -u me:«hunter2» host",
    "curl -sSu 'me:«hunter2»' --user=me:«hunter2» -ume:«hunter2» host",
    "curl 'http://host/?page=2&access_token=«hunter2»&x=1'",
    r#"curl -d '{"user": "me", "password": "«hunter2 hunter2»"}' host"#,
    "git clone https://me:«hunter2@hunter2»@host/repo",
    "git clone https://«hunter2hunter2hunter2»@host/repo",
    "env URL=redis://:«hunter2»@host app",
    "tmux -L s set-environment -t main ANY_NAME '«hunter2 hunter2»'",
    "tmux setenv -g my_token «hunter2»",
    "mysql -u root -p«hunter2» db",
    "/usr/bin/sshpass -p «hunter2» ssh host",
    "docker login -u me -p «hunter2» host",
    "aws configure set aws_secret_access_key «hunter2»",
    "npm config set //host/:_authToken «hunter2»",
    "use «ghp_hunter2hunter2hunter2» «sk-ant-hunter2hunter2hunter2» «AKIAhunter2hunter2XX»",
    "use «eyJhunter2hunter2.eyJhunter2.hunter2»",
    "echo '-----BEGIN RSA PRIVATE KEY-----«\nhunter2\n-----END RSA PRIVATE KEY-----»'",
];

const SCRIPTS: &[&str] = &[
    "TOKEN=«hunter2» make && ls",
    "export TOKEN=\"«hunter2 \\\" hunter2»\"; ls",
    "export TOKEN=$'«hunter2 hunter2»'; ls",
    "export TOKEN=«hunter2\\ hunter2»; ls",
    r"export TOKEN='«hunter2'\''hunter2»'; ls",
    "eval 'TOKEN=«hunter2» make'",
    "deploy --token \\\n  «hunter2» \\\n  --verbose",
    "cat > c.yml <<E\npassword: «hunter2»\nAuthorization: Basic «hunter2»\nE",
    r#"python -c 'os.environ["API_KEY"] = "«hunter2»"; run(["x", "--token", "«hunter2»"])'"#,
    r#"sh -c "curl -H \"X-Token: «hunter2 hunter2»\" --secret \"«hunter2 hunter2»\" host""#,
];

const HARMLESS: &[&str] = &[
    "mkdir -p out && ssh -p 22 host && mysql -p db",
    "docker login --password-stdin host; mkdir -p out",
    "deploy --token-file creds.txt --tokenizer bert --max-tokens=5 --no-password db",
    "PWD=/src TOKEN= make",
    "TOKEN=$(cat file) KEY=\"$OTHER\" deploy --token ${TOKEN} --auth --verbose",
    "TOKEN='' make 'x'",
    "grep \"password=\" file",
    "git clone ssh://git@host:22/repo && curl -u me host",
    "git commit -m 'fix the token parser' --author=me",
    "pytest tests/test_token.py::test_secret npm_config_registry_name",
    "[ $token == x ]",
    "python -c 'Field(primary_key=True)'",
];

fn plain(marked: &str) -> String {
    marked.replace(['«', '»'], "")
}

#[test]
fn shell_text_loses_its_secrets_and_nothing_else() {
    for marked in COMMANDS.iter().chain(SCRIPTS).chain(HARMLESS) {
        let parts = marked.split(['«', '»']).enumerate();
        let expected: String = parts.map(|(n, part)| [part, MASK][n % 2]).collect();
        let argv = ["sh".into(), "-c".into(), plain(marked)];
        assert_eq!(words(&argv)[2], expected);
    }
}

#[test]
fn arguments_lose_their_secrets() {
    for marked in COMMANDS {
        let mut argv = vec![String::new()];
        for (n, part) in plain(marked).split('\'').enumerate() {
            let mut pieces = part.split(|c| n % 2 == 0 && c == ' ').map(String::from);
            argv.last_mut().unwrap().extend(pieces.next());
            argv.extend(pieces);
        }
        let redacted = words(&argv);
        assert!(!redacted.concat().contains("hunter2"), "{redacted:?}");
        for (before, after) in argv.iter().zip(&redacted) {
            assert!(before.contains("hunter2") || before == after, "{after}");
        }
    }
}

#[test]
fn secrets_are_found_inside_a_wrapper() {
    for marked in COMMANDS.iter().chain(&SCRIPTS[..2]) {
        let escaped = quote(&plain(marked)).into_owned();
        for wrapped in [escaped.replace(r"'\''", r#"'"'"'"#), escaped] {
            let redacted = text(&format!("eval {wrapped} < /dev/null"));
            assert!(!redacted.contains("hunter2"), "{redacted}");
            assert!(redacted.ends_with("' < /dev/null"), "{redacted}");
        }
    }
}

#[test]
fn any_text_is_scanned_without_a_panic() {
    let pieces = "token|=|:| |'|\"|\\|é|--|-p|-u|curl|mysql|://|@|$|\n|PRIVATE KEY-----|-----END|]";
    let pieces: Vec<_> = pieces.split('|').collect();
    let mut seed = 1_usize;
    for _ in 0..20_000 {
        let mut pick = |_| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            pieces[(seed >> 33) % pieces.len()]
        };
        let argv = [0, 1].map(|_| (0..8).map(&mut pick).collect::<String>());
        assert_eq!(words(&argv).len(), 2);
    }
}
