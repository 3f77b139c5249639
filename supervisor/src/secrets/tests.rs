use std::fs;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use fastrand::Rng;
use tempfile::TempDir;

use super::*;

const KEY: &str = "q7Zp3Lm9Xw2Rt8Vb5Nc1";
const BODY: [&str; 2] = [
    "MC4CAQAwBQYDK2VwBCIEIk9d8Ju3mPq0Zr7Yt2Xw5Vb1Nc6Lh4Gf8Ds3Aa9Qe7Wi",
    "Uo2Ip5Kj8Hg1Fd4Sa7Zx0Cv3Bn6M+/w=",
];

struct Project {
    folder: TempDir,
    secrets: Secrets,
}

impl Project {
    fn with(dotenv: impl AsRef<[u8]>) -> Self {
        let folder = TempDir::new().unwrap();
        let secrets = Secrets::new(SecretScope {
            workspace: Some(folder.path().join("work")),
            state_dir: Some(folder.path().join("state")),
            ..SecretScope::default()
        });
        secrets.known().leave_out_environment();
        let project = Self { folder, secrets };
        project.write(".env", dotenv);
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join("work").join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn mask(&self, text: &str) -> String {
        lossy(&self.secrets.mask(text.as_bytes()).0)
    }

    /// As the next start would find it.
    fn restart(&mut self) {
        self.secrets = Secrets::new(self.secrets.0.scope.clone());
        self.secrets.known().leave_out_environment();
    }
}

/// Each `«...»` is masked when the file is printed, and nothing else is.
#[track_caller]
fn expect_masked(name: &str, marked: &str) {
    for (start, line_end) in [("", "\n"), ("\u{feff}", "\r\n")] {
        let marked = format!("{start}{}", marked.replace('\n', line_end));
        let parts = marked.split(['«', '»']);
        let masked = lossy(&mask_own_secrets(name, parts.clone().collect::<String>().as_bytes()).0);
        let pieces = masked.split(MASK_START).enumerate();
        let shown = pieces.map(|(at, it)| {
            if at == 0 {
                it
            } else {
                it.split_once(']').unwrap().1
            }
        });
        assert_eq!(Vec::from_iter(shown), Vec::from_iter(parts.step_by(2)));
    }
}

#[test]
fn a_value_is_secret_by_its_name_its_shape_or_its_place() {
    for line in [
        "API_KEY=«planted-value»\nDB_PASS=«Tr0ub4dor&3»\nPIN_PASSWORD=«83920174»",
        "export  JWT_SECRET = \"«a b#c $HOME d9»\" # note",
        "PASSWORD='«pa$$w0rd\\n»'\nTOKEN=`«k3j4h5g6f7»`",
        "PASSWORD=«it's-4-me!» # mine\nSECRET=\"«unclosed-1»\nTOKEN=\"«k3j4h5g6f7»\"",
        "# OLD_TOKEN=«k3j4h5g6f7» until May\nnot a line\nSTRIPE_KEY: «k3j4h5g6f8»",
        "ANY=«ghp_q7Zp3Lm9Xw2Rt8Vb5Nc1»\nSECRET_KEY_BASE=«0a1b2c3d4e5f6a7b»",
        "DATABASE_URL=postgres://app:«s3cr3t%40pw»@db/app?sslmode=require",
        "DSN=https://«0a1b2c3d4e5f6a7b»@errors.example/12",
        "API=https://api.example/v1?user=somebody&token=«k3j4h5g6f7»",
        "DB=Server=db.example;Password=«k3j4h5g6f7»;Database=shop",
        "DB=\"Server=db;Password=«Sq1 Zx9!kkLm2»;\"\nENCRYPTION_KEY=«k8=Jx2;Lm9=Qw4Zp7Vb3»",
        "export C_TOKEN=${C_TOKEN:-«Qw8er7ty6ui5op4»}\nD_TOKEN=\"${D_TOKEN=«Qw8er7ty6ui5op5»}\"\nE_TOKEN=${E:-your-token}",
        "BROKERS=amqp://u:«Am9qp8Zx7Cv6»@h1,amqp://u:«Bm1qp2Zx3Cv4»@h2;amqp://h3",
        "BROKERS='amqp://u:«Am9qp8Zx7Cv6»@h1, amqp://u:«Bm1qp2Zx3Cv4»@h2'\nDB=postgres://u:${PW:-«Zin9url8Qw7e»}@h/db",
        "REDIS=cache:6380,password=«Zo1Qw8er7ty,ssl=True»\nCOPY=«Zo1Qw8er7ty»",
        "SSH_KEY=${SSH_KEY:-$HOME/.ssh/id_ed25519}\nA_SECRET=$AUTH0_SECRET\nLIMIT_KEY=tier1=100,tier2=200\nPASSWORD='«$ECRET2031X»'",
        "TOKEN=\x1b[32m«k3j4h5g6f7»\x1b[0m\nB_TOKEN=«k3j4h5g6f8»\x1b",
        "# postgres://app:«Zq8wLeak40x7Rt»@prod/app\n# psql postgres://app:«Zq8wLeak39x7Rt»@prod/app?ssl=1",
        "A=\"postgresql://app:«Zq8wLeak02x7Rt»@db/app?name=My App\"\nB=\"-x http://u:«Zq8wLeak22x7Rt»@proxy:3128\"",
        "OPTS=\"-Xmx1g -Ddb.url=postgres://u:«Zq8wLeak23x7Rt»@h/d https://u:«Zq8wLeak04x7Rt»@a/simple\"",
        r#"URLS=["redis://:«Zq8wLeak24x7Rt»@a:1", "redis://:«Zq8wLeak25x7Rt»@b:1"]"#,
        "A=postgres://${DB_USER:-app}:«Zq8wLeak30x7Rt»@db/app\nB=postgres://${U:-app}:${P:-«Zq8wLeak27x7Rt»}@db/app",
        "HEADER=\"Authorization: Bearer «Zq8wLeak20x7Rt»\"\nK_TOKEN=«k3j4h5g6f7» # old: «sk-proj-Zq8wLeak41x7RtZq8w»",
        r#"COMPOSER_AUTH={"github-oauth":{"github.com":"«Zq8wLeak36x7Rt»"}}"#,
        ": \"${Y_TOKEN:=«Zq8wLeak40x7Rt»}\"\nA=${B:-${C_TOKEN:-«Zq8wLeak42x7Rt»}}",
        "PUBLIC_KEY=AIzaZq8wLeak41x7RtZq8w # maps\n# See https://docs.example/a1B2c3D4 or mail me@corp.example",
        "PASSWORD_HASHER=Argon2PasswordHasher\nCACHE_KEY=build-v2-linux\n# A Bearer token, as in sk-your-key-goes-here-1",
        "# e.g. https://me:GITHUB_TOKEN@git.example, npm_config_target_arch_x64\nREGIONS=EUROPE,ASIA_PACIFIC_SOUTHEAST_1",
        r#"B_CREDENTIALS=${C:-{"client_secret":"«Zq8wLeak06x7Rt»"}}"#,
        "A_PASSWORD=${A:-'«Zq8w}Leak04x7Rt»'}\nNEXT_PUBLIC_KEY=${MAPS_KEY:-AIzaZq8wPub11x7RtZq8wZq8w}",
        "A=1 # postgres://app:«green_horse_staple»@db/app or smtp://me:smtp_password@mail.example",
        "SLACK_WEBHOOK_URL=https://hooks.example/services/T0/B0/«q7Zp3Lm9Xw2Rt8»",
        r#"CREDENTIALS='{"type":"service_account","client_secret":"«k3j4h5g6f7»"}'"#,
        "A=-----BEGIN PRIVATE KEY-----«k3j4h5g6f7»\\n-----END PRIVATE KEY-----\nB=b\nTOKEN=«k3j4h5g6f8»\nC=c",
        "DB_PASSWORD_PROD=«Tiger#2031x»\nJWT_SECRET_PROD=«purple-monkey-washer»\nB_PASSWORD=«kqzvXwrtPlmn»",
        "STRIPE_KEY_EU=«Eu0madeUp77xyz»\nDB_PASS_READONLY=«R00madeUp77xyz»\nPRIVATE_KEY_BASE64=«UHIwbWFkZVVwNzd4eXpBYg==»",
        "KMS_KEY_ID=0a1b2c3d4e5f6a7b\nSSH_KEY_FINGERPRINT=1a1b2c3d4e5f6a7b\nKEY_SIZE=2a1b2c3d4e5f6a7b\nAPI_KEY_HEADER=x-api-key",
        "PARTITION_KEY_FIELD=customerAccountId\nCACHE_KEY_SUFFIX=0a1b2c3d4e\nSSH_KEY_PUB=ssh-ed25519 AAAAC3Nza1lZDI1",
        "DBPASS=«Mn4Bv6Cx8Zl1»\nAUTH_SALT=«9d8f7g6h5j4k3l2m»\nC_PASSWORD='«p9$Xk{2${Lm7Qw»'",
        "OTLP_HEADERS=x-api-key=«Qw3Er5Ty7Ui9»\nHEADERS=Authorization=Bearer «Qw3Er5Ty7Ui8»",
        "APPLICATION_CREDENTIALS=shop-4f3a9c1b2d7e.json\nSESSION_COOKIE=session_id\nMAX_TOKEN=10000000",
        "DB_PASSWORD=«q7Zp3Lm9Xw2.key»\nAPI_SECRET=«Rt8!Vb-5Nc1.json»\nAPPLE_KEY=AuthKey_AB12CD34EF.pem",
        "TLS_KEY=certs/server2024.pem\nSSH_KEY=id_ed25519\nUSE_CREDENTIALS=same-origin\nPASSWORD=MyPassword",
        "PORT=3000\nPASSWORD=short1\nDB_PASSWORD=postgres\nURL=postgres://postgres:postgres@db/app",
        "API_KEY=your-api-key-here\nSECRET=dev-secret-key\nTOKEN=<paste it in>\nPASS=password123",
        "TOKEN=${OTHER_TOKEN}\nSECRET=xxxxxxxxxxxx\nPRIVATE_KEY=./keys/server.pem",
        "TOKEN_URL=https://auth.example/oauth/token\nTOKEN_MODEL=gpt-4o-2024\nCACHE_KEY=user-cache",
        "COMMIT=0a1b2c3d4e5f6a7b\nNEXT_PUBLIC_KEY=q7Zp3Lm9Xw2Rt8\nTOKEN_TTL=86400000",
    ] {
        expect_masked(".env", line);
    }
}

#[test]
fn a_value_is_known_as_the_shell_reads_and_prints_it() {
    let project = Project::with(
        r#"export X_TOKEN=Aa1Bb2Cc3Dd4 Y_TOKEN=Ff6Gg7Hh8Ii9
F_PASSWORD=Lk8Jh6Gf4Ds2;
G_PASSWORD=Pq4\$Rs7Tu2Vw
H_PASSWORD='Xk3$Lm9"Qp2!zz'
I_PASSWORD="Hq7'Wd4Zr8Tc""#,
    );
    assert_eq!(project.mask(r#"Aa1Bb2Cc3Dd4 Ff6Gg7Hh8Ii9 Lk8Jh6Gf4Ds2 Pq4$Rs7Tu2Vw Xk3\$Lm9\"Qp2!zz Hq7'\''Wd4Zr8Tc"#),
"[hidden:X_TOKEN] [hidden:Y_TOKEN] [hidden:F_PASSWORD] [hidden:G_PASSWORD] [hidden:H_PASSWORD] [hidden:I_PASSWORD]");
}

#[test]
fn what_tee_prints_waits_until_it_is_in_the_file() {
    let line = format!("JWT_SECRET={KEY}\nOLD_TOKEN=k3j4h5g6f7\n");
    for (command, file) in [
        ("make-key | tee -a .env", ".env"),
        (
            "make-key|/usr/bin/tee log 'web/.env.local' && ls",
            "web/.env.local",
        ),
    ] {
        let project = Project::with("OLD_TOKEN=k3j4h5g6f7");
        project.secrets.notice(command, &project.path(""));
        let code = "password: req.body.password,\n";
        assert_eq!(project.mask(code), code);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                std::thread::sleep(Duration::from_millis(5));
                project.write(file, &line);
            });
            assert!(
                project
                    .mask(&line)
                    .starts_with("JWT_SECRET=[hidden:JWT_SECRET]\n")
            );
        });
    }
}

#[test]
fn what_tee_prints_of_a_listed_variable_waits_too() {
    let mut project = Project::with("");
    let mut scope = project.secrets.0.scope.clone();
    scope.settings.variables.push("TENANT".into());
    project.secrets = Secrets::new(scope);
    project.restart();
    project.secrets.notice("name | tee .env", &project.path(""));
    let line = "TENANT=northern-branch\n";
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(Duration::from_millis(20));
            project.write(".env", line);
        });
        assert_eq!(project.mask(line), "TENANT=[hidden:TENANT]\n");
    });
}

#[test]
fn of_a_profile_only_literal_values_count() {
    let profile = "alias ghtoken='gh auth token'\nif true; then\n  export API_KEY=«k3j4h5g6f7»\nfi\nexport A_TOKEN=`gh auth token`\nexport B_TOKEN=$github_token\n[ -z \"$C\" ] && export C_TOKEN=«k3j4h5g6f8»\nD_TOKEN=«k3j4h5g6f9»; export D_TOKEN";
    for lines in [
        profile,
        "# export A_TOKEN=«k3j4h5g6f7»\nexport B_TOKEN=«k3j4h5g6f8» \\\n  c_token=«k3j4h5g6f9»;export B=1",
        "export A_PASSWORD='«$Zq8wLeak08x7Rt»'\nexport B_SECRET=\"$A_PART1$B_PART2\"\nC_TOKEN=$(gh auth token)",
        "export A=db; export A_TOKEN=«k3j4h5g6f7»\nexport PATH=$PATH:/x B_TOKEN=«k3j4h5g6f8»",
        "export URL=\"$PROTO://me:«k3j4h5g6f7»@db/x\"\nexport B_PASSWORD='«Zq8w; Leak02x7Rt»'",
        "declare -x A_TOKEN=«k3j4h5g6f7»\nif true; then B_TOKEN=«k3j4h5g6f8»; fi # it's mine",
    ] {
        expect_masked(".bashrc", lines);
    }
}

#[test]
fn the_public_part_of_a_key_is_shown() {
    let project = Project::with(format!(
        "-----BEGIN OPENSSH PRIVATE KEY-----\n{}\n{}\n-----END OPENSSH PRIVATE KEY-----\n",
        BODY[0], BODY[1]
    ));
    let public = format!("ssh-rsa AAAA{} me", BODY[0]);
    project.write(".env.pub", &public);
    assert_eq!(project.mask(&public), public);
    assert!(project.mask(BODY[1]).starts_with(MASK_START));
}

#[test]
fn each_kind_of_credential_file_is_read() {
    let key = |gap| {
        format!(
            "-----BEGIN PRIVATE KEY-----{gap}«{}»{gap}«{}»{gap}-----END PRIVATE KEY-----",
            BODY[0], BODY[1]
        )
    };
    for (name, content) in [
        (
            "credentials",
            "[default]\nregion = eu-west-1\naws_secret_access_key = «/Jalr7Utn/K7MD+ENG»\n",
        ),
        (
            ".npmrc",
            "registry=https://npm.example/\n//npm.example/:_authToken=«k3j4h5g6f7»\n",
        ),
        (
            ".netrc",
            "# it's mine\nmachine a login somebody password «k3j4h5g6f7»\nmachine a\n password \"«k3j4h5g6f8»\"",
        ),
        (
            ".git-credentials",
            "https://somebody:«k3j4h5g6f7»@git.example\nhttps://b:«k3j4%2Fh5g6»@git.example\n",
        ),
        (".pgpass", "db.example:5432:*:somebody:«k3j4\\:h5g6f7»\n"),
        (".my.cnf", "[client]\nskip-ssl\npassword=\"«k3j4h5g6f7»\"\n"),
        (".vault-token", "«k3j4h5g6f7»\n"),
        (
            "config.json",
            r#"{"auths":{"r.example":{"auth":"«bWU6azNqNGg1ZzZmNw==»"}},"credsStore":"desktop-1"}"#,
        ),
        (
            "hosts.yml",
            "git.example:\n  user: somebody\n  oauth_token: «k3j4h5g6f7»\n",
        ),
        (
            "config",
            "apiVersion: v1\nusers:\n- user: {client-key-data: «k3j4h5g6f7»}\n",
        ),
        (
            "credentials.toml",
            "registry = { token = \"«k3j4h5g6f7»\" }\n",
        ),
        ("config", "Host example\n  IdentityFile ~/.ssh/id_ed25519\n"),
        ("id_ed25519", &key("\n")),
        (".env", &format!("A=\"{}\"\n", key("\n"))),
        (".env", &format!("A={}\n", key("\\n"))),
    ] {
        expect_masked(name, content);
    }
}

#[test]
fn a_file_in_utf16_is_read() {
    let text = format!("\u{feff}TOKEN={KEY}\r\n");
    let bytes = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let project = Project::with(&bytes);
    assert_eq!(project.mask(KEY), "[hidden:TOKEN]");
    assert!(project.mask(&lossy(&bytes)).contains("[hidden:TOKEN]"));
}

#[test]
fn encodings_count() {
    let project = Project::with(r#"PASSWORD="p@ss/w\"ö 1>?~>?~>?~2k3j4h5""#);
    for spelt in [
        "p@ss/w\"ö 1>?~>?~>?~2k3j4h5",
        r#"p@ss\/w\"\u00f6 1>?~>?~>?~2k3j4h5"#,
        "p%40ss%2Fw%22%C3%B6+1%3E%3F~%3E%3F~%3E%3F~2k3j4h5",
    ] {
        assert_eq!(project.mask(spelt), "[hidden:PASSWORD]");
    }
    for (before, engine) in (0..120).zip([STANDARD, URL_SAFE].iter().cycle()) {
        let encoded = engine.encode(format!(
            "{}p@ss/w\"ö 1>?~>?~>?~2k3j4h5\n",
            ".".repeat(before)
        ));
        for (width, line_end) in [(76, "\n"), (64, "\r\n")] {
            let lines = Vec::from_iter(encoded.as_bytes().chunks(width).map(lossy));
            assert!(
                project
                    .mask(&lines.join(line_end))
                    .contains("[hidden:PASSWORD]"),
                "{lines:?}"
            );
        }
    }
}

#[test]
fn a_private_key_is_masked_behind_any_prefix() {
    let project = Project::with(format!(
        "K=\"-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\"",
        BODY.join("\n")
    ));
    let printed = format!("     2\t{}\r\nkey:3:{}\r\n", BODY[0], BODY[1]);
    assert_eq!(
        project.mask(&printed),
        "     2\t[hidden:K]\r\nkey:3:[hidden:K]\r\n"
    );
}

#[test]
fn output_that_is_cut_anywhere_gives_nothing_away_and_loses_nothing() {
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let mut value = |length| {
            format!(
                "k3j4{}",
                String::from_iter((0..rng.usize(length)).map(|_| rng.alphanumeric()))
            )
        };
        let (a, b) = (value(4..40), value(20..90));
        // One starts with another, and one starts inside another.
        let values = [format!("{a}x9y8"), format!("{}z7w6", &b[10..]), a, b];
        let project = Project::with(String::from_iter(
            values.iter().map(|it| format!("TOKEN={it}\n")),
        ));
        let (mut text, has_secrets) = (Vec::new(), seed % 3 > 0);
        for _ in 0..30 {
            let value = &values[rng.usize(..4)];
            match rng.u8(..5) {
                0 if has_secrets => text.extend(value.bytes()),
                1 if has_secrets && value.len() >= 13 => {
                    let encoded = STANDARD.encode(".".repeat(rng.usize(..60)) + value);
                    text.extend(Vec::from_iter(encoded.as_bytes().chunks(64)).join(&b"\r\n"[..]));
                }
                2 => text.extend([&value.as_bytes()[..rng.usize(..8)], b" "].concat()),
                3 if seed % 50 < 2 => text.extend([b'.'; 9000]),
                _ => text.extend((0..rng.usize(..20)).map(|_| rng.u8(..))),
            }
        }
        let whole = project.secrets.mask(&text).0;
        for has_pauses in [false, true] {
            let (mut masker, mut out, mut rest) = (project.secrets.masker(), Vec::new(), &text[..]);
            while !rest.is_empty() {
                let most = if rest.starts_with(&[b'.'; 99]) {
                    40_000
                } else {
                    30
                };
                let length = rng.usize(1..most).min(rest.len());
                masker.push(rest.split_off(..length).unwrap(), &mut out);
                if has_pauses && masker.wants_pause() {
                    masker.pause(&mut out);
                }
            }
            masker.finish(&mut out);
            assert!(project.secrets.mask(&out).1.is_empty(), "seed {seed}");
            assert!(
                !values.iter().any(|value| lossy(&out).contains(value)),
                "seed {seed}"
            );
            assert!(has_pauses || out == whole, "seed {seed}");
            assert!(has_secrets || out == text, "seed {seed}");
            assert_eq!(masker.hidden().is_empty(), out == text, "seed {seed}");
        }
    }
}

#[test]
fn a_prompt_appears_and_most_of_a_secret_does_not() {
    let project = Project::with(format!("TOKEN={KEY}"));
    let (mut masker, mut out) = (project.secrets.masker(), Vec::new());
    masker.push(b"Name: ", &mut out);
    assert!(out == b"Name: " && !masker.wants_pause());
    masker.push(b"y or q", &mut out);
    assert!(out == b"Name: y or " && masker.wants_pause());
    masker.pause(&mut out);
    assert_eq!(out, b"Name: y or q");
    for piece in [&KEY[1..12], &KEY[12..]] {
        masker.push(piece.as_bytes(), &mut out);
        masker.pause(&mut out);
    }
    assert_eq!(out, b"Name: y or q[hidden:TOKEN]");
}

#[test]
fn a_file_is_read_again_and_its_old_values_stay() {
    let project = Project::with("TOKEN=k3j4h5g6f0");
    project.secrets.load();
    for (number, file) in (1..).zip([".env", ".env", "prod.env", "new/deep/.dev.vars"]) {
        project.write(file, format!("TOKEN=k3j4h5g6f{number}"));
        assert_eq!(
            project.mask(&format!("k3j4h5g6f0 k3j4h5g6f{number}")),
            "[hidden:TOKEN] [hidden:TOKEN]"
        );
    }
    project
        .secrets
        .learn_variables([("PASSWORD".into(), KEY.into())]);
    assert_eq!(project.mask(KEY), "[hidden:PASSWORD]");
}

#[test]
fn a_monorepos_folders_count() {
    let mut project = Project::with("");
    (0..100).for_each(|number| project.write(&format!("apps/{number}/src/main"), ""));
    project.write("apps/7/src/.env", format!("TOKEN={KEY}"));
    assert_eq!(project.mask(KEY), "[hidden:TOKEN]");
    project.restart();
    assert_eq!(project.mask(KEY), "[hidden:TOKEN]");
    // These are new to the saved list.
    for (number, command, prefix) in [
        (1, "cat apps/1/src/.env", ""),
        (2, "cd apps/2 && cd src && ./start", ""),
        (3, "cat apps/*/src/.env", ""),
        (4, "grep -r TOKEN", "apps/4/src/.env:"),
    ] {
        project.write(
            &format!("apps/{number}/src/.env"),
            format!("TOKEN=k3j4h5g6f{number}"),
        );
        project.restart();
        project.secrets.notice(command, &project.path(""));
        assert_eq!(
            project.mask(&format!("{prefix}k3j4h5g6f{number}")),
            format!("{prefix}[hidden:TOKEN]")
        );
    }
}

#[test]
fn only_a_current_mask_counts_as_one() {
    let project = Project::with(format!("TOKEN={KEY}\nSECRET=k3j4h5g6f7"));
    project.write(".env.example", "SECRET=k3j4h5g6f7");
    let found = |text| project.secrets.mask_in(text);
    assert_eq!(
        found("[hidden:NAME] A=[hidden:TOKEN]").as_deref(),
        Some("TOKEN")
    );
    assert_eq!(found("[hidden:NAME] [hidden:SECRET] [hidden:TOKEN"), None);
}

#[test]
fn a_hidden_file_is_secret_even_with_masking_off() {
    let settings = execgate_policy::SecretSettings {
        is_off: true,
        hidden_files: vec!["keys/*.bin".into()],
        ..Default::default()
    };
    let secrets = Secrets::new(SecretScope {
        settings,
        workspace: Some("/w".into()),
        ..SecretScope::default()
    });
    assert!(secrets.is_secret_file("/w/keys/a.bin".as_ref()));
    assert!(
        !secrets.is_secret_file("/w/keys/a.txt".as_ref())
            && !secrets.is_secret_file("/w/.env".as_ref())
    );
}

#[test]
fn any_file_is_read_without_a_panic() {
    let parts = "TOKEN|=|\"|'|`|\\|$|${|}|{|[|#| |\n|: |:|@|://|/|;|é|k3j4h5g6f7|-----|BEGIN PRIVATE KEY|password|%|\0|&|- ";
    let parts = Vec::from_iter(parts.split('|'));
    let mut rng = Rng::with_seed(1);
    for _ in 0..3000 {
        let start = ["", "TOKEN=", "TOKEN=\"", "URL=a://"][rng.usize(..4)];
        let rest = String::from_iter((0..rng.usize(..16)).map(|_| parts[rng.usize(..parts.len())]));
        let name = [
            ".env", ".env", ".netrc", ".pgpass", "a", "a.json", "a.toml", "a.yml",
        ][rng.usize(..8)];
        let content = start.to_owned() + &rest;
        let (shown, values) = mask_own_secrets(name, content.as_bytes());
        assert!(
            !values.iter().any(|value| lossy(&shown).contains(value)),
            "{content:?}"
        );
    }
}
