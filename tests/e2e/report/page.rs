//! `report --html`.

use super::*;

#[test]
fn diffs_are_shown_and_secrets_are_not() {
    let s = Scratch::new();
    let key = "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2\n";
    let files = [
        (".env", "A=hunter2\n"),
        ("api/.env.local", "B=hunter2\n"),
        ("deploy", key),
        ("app.py", "port = 80\npassword = \"hunter2\"\n"),
    ];
    old_files(&s, &files);
    let edit = "cp .env copy; echo B=2 >> .env; echo > deploy; sed -i s/80/81/ app.py";
    old_files(&s, &[(".docker/config.json", "hunter2")]);
    for command in [
        edit,
        "mv api/.env.local plain; mv .docker d",
        "echo > plain; rm -r d",
    ] {
        s.exec(command)
            .args(["--task", "t"])
            .output()
            .expect_code(0);
    }
    let page = printed(&s, &["--html"]);
    assert!(!page.contains("hunter2"), "{page}");
    assert!(
        page.contains("-port = 80") && page.contains("+port = 81"),
        "{page}"
    );
    let steps = column(&report(&s, &[])["changes"], "step");
    assert_eq!(steps.as_array().unwrap().len(), 3);
    for step in steps.as_array().unwrap() {
        assert!(page.contains(&format!("execgate undo --step {}", step.as_str().unwrap())));
    }
}

#[test]
fn a_secret_that_only_the_agent_had_is_in_no_record() {
    let s = Scratch::new();
    let (zap, key) = (s.decoy("zap"), "q7Zp3Lm9Xw2Rt8");
    s.policy(
        "version = 1\nrule = [{ id = 'z', program = 'zap', action = 'ask', message = 'No.' }]",
    );
    old_files(
        &s,
        &[("../key", key), ("notes", "old\n"), ("other", "old\n")],
    );
    let agent = "import os
key = os.environ['OWN_TOKEN'] = open('../key').read()
for text in 'zap $OWN_TOKEN', 'true ' + key, 'echo $OWN_TOKEN >notes; echo plain >other': os.system(text)";
    s.write(".env", "OWN_TOKEN=an0ther9Va1ue7");
    s.run(["python3", "-c", agent]).output().expect_code(0);
    zap.expect_not_run();
    let shown = |words: &[&str]| s.execgate(words).output().expect_code(0).stdout;
    for text in [
        shown(&["log"]),
        shown(&["approvals", "list"]),
        printed(&s, &["--html"]),
    ] {
        assert!(
            text.contains("[hidden:OWN_TOKEN]") && !text.contains(key),
            "{text}"
        );
    }
    assert!(printed(&s, &["--html"]).contains("+plain"));
}

mod needs_toolchain {
    use super::*;

    /// Loads the page `PAGE` in a frame, and prints what the browser made of it.
    const VIEWER: &str = include_str!("viewer.html");

    fn in_browser(s: &Scratch, page: &str) -> Value {
        let literal = json!(page).to_string().replace('<', "\\u003c");
        let viewer = s.write(
            s.root().join("viewer.html"),
            VIEWER.replace("PAGE", &literal),
        );
        let options = [
            "--headless",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--dump-dom",
        ];
        let browser = s.command("chromium").args(options).arg(viewer);
        let dom = browser.output().expect_code(0).stdout;
        let found = dom
            .split_once("<output>")
            .and_then(|(_, rest)| rest.split_once("</output>"));
        serde_json::from_str(found.expect("the viewer's findings").0).unwrap()
    }

    #[test]
    fn the_worst_losses_are_on_the_first_screen_with_their_undo_lines() {
        let s = lost::needs_toolchain::accident();
        let page = printed(&s, &["--html"]);
        assert!(!page.contains("hunter2"));
        let (seen, story) = (in_browser(&s, &page), report(&s, &[]));
        let step = story["lost"][0]["step"].as_str().unwrap();
        for name in ["data/app", ".env"] {
            let line = format!("execgate undo --step {step} {name}");
            let mut rows = seen["losses"].as_array().unwrap().iter();
            assert!(
                rows.any(|row| row.as_str().unwrap().ends_with(&line)),
                "{seen}"
            );
        }
    }

    #[test]
    fn commands_file_names_and_diffs_stay_text_in_a_browser() {
        let s = Scratch::new();
        s.decoy("zap");
        s.block(&["zap"]);
        let hostile = |place: &str| format!("{place}\"><img src=x onerror=top.ran++>&amp;<!--");
        let closing = "</pre></code></title><script>top.ran++</script>";
        let [task, file, old, new, word] = ["task", "file", "old", "new", "word"].map(hostile);
        old_files(&s, &[(&file, &format!("{old}\n{closing}\n"))]);
        let edit = format!("echo '{new}' > '{file}' # {closing}");
        for command in [&edit, &format!("zap '{word}'")] {
            s.exec(command).args(["--task", &task]).output();
        }
        let page = printed(&s, &["--html"]);

        // Markup that did get in would be seen, and would run were it not for the page's policy.
        let unguarded = |page: &str| page.replace("Content-Security-Policy", "none");
        let broken = page.replace("<h1>", &format!("<h1>{word}-->"));
        assert_eq!(in_browser(&s, &unguarded(&broken))["ran"], 1);
        let guarded = in_browser(&s, &broken);
        assert_eq!(
            json!([guarded["ran"], guarded["active"], guarded["styled"]]),
            json!([0, 1, true])
        );

        let seen = in_browser(&s, &unguarded(&page));
        assert_eq!(json!([seen["ran"], seen["active"]]), json!([0, 0]));
        for (selector, text) in [
            ("h1", &task),
            (".timeline .command", &edit),
            (".card .command", &word),
            (".file code", &file),
            ("del", &old),
            ("ins", &new),
        ] {
            let shown = seen["texts"][selector].as_str().unwrap();
            assert!(shown.contains(text), "{selector}: {shown}");
        }
    }
}
