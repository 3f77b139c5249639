//! Reading on from where the last reply ended.

use execgate_tests::{Scratch, wait_until};
use serde_json::Value;

use super::{HOLD, jobs, release, start_job, status, text, wait};

fn output(s: &Scratch, id: &str, options: &[&str]) -> Value {
    let call = jobs(s, &["output", "--json", id]).args(options);
    call.output().expect_code(0).json()
}

/// A job that copies what the test writes to the files `N.1` and `N.2`, one pair at a time, and
/// ends at the file `N.end`.
const PLAYER: &str = "n=0; while :; do
    until [ -e $n.go ]; do [ -e $n.end ] && exit; sleep 0.005; done
    cat $n.1; cat $n.2 >&2; n=$((n + 1)); done";

fn random_text(random: &mut fastrand::Rng, words: usize) -> String {
    let word = |_| ["a", "é", "€", "😀", "\n", "\r\n", "word ", "\x1b[1m"][random.usize(..8)];
    (0..words).map(word).collect()
}

/// Cuts `bytes` into `count` parts, in the middle of characters too.
fn cut(random: &mut fastrand::Rng, bytes: &[u8], count: usize) -> Vec<Vec<u8>> {
    let mut cuts: Vec<_> = (1..count).map(|_| random.usize(..=bytes.len())).collect();
    cuts.extend([0, bytes.len()]);
    cuts.sort_unstable();
    cuts.windows(2)
        .map(|at| bytes[at[0]..at[1]].to_vec())
        .collect()
}

#[test]
fn pieces_read_at_random_moments_add_up_and_a_split_line_is_found() {
    const WRITES: usize = 12;
    const LINE: &str = "the server is réady on 5173";
    for seed in 0..6 {
        let (s, mut random) = (Scratch::new(), fastrand::Rng::with_seed(seed));
        let mut whole = [0, 1].map(|_| random_text(&mut random, 400) + "\n");
        let mut parts = whole
            .clone()
            .map(|it| cut(&mut random, it.as_bytes(), WRITES));
        let (speaker, line) = (random.usize(..2), format!("{LINE}\n"));
        whole[speaker] += &line;
        parts[speaker].extend(cut(&mut random, line.as_bytes(), 4));
        parts[1 - speaker].extend(vec![Vec::new(); 4]);

        let id = start_job(&s, PLAYER);
        let (mut read, mut cursor, mut matches) =
            ([String::new(), String::new()], String::new(), 0);
        let mut read_on = |words: &[&str]| {
            let call = jobs(&s, words).args([&id, "--json", "--since", &cursor]);
            let reply = call.output().json();
            read[0] += text(&reply, "stdout");
            read[1] += text(&reply, "stderr");
            text(&reply, "cursor").clone_into(&mut cursor);
            reply
        };
        let until = [
            "wait",
            "--until",
            "^the server is réady on \\d{4}$",
            "--timeout",
        ];
        for (number, (stdout, stderr)) in parts[0].iter().zip(&parts[1]).enumerate() {
            s.write(format!("{number}.1"), stdout);
            s.write(format!("{number}.2"), stderr);
            s.write(format!("{number}.go"), "");
            let limit = random.usize(1..60).to_string();
            let reply = match random.usize(..5) {
                _ if number >= WRITES => read_on(&[&until[..], &["0.05"]].concat()),
                0 => read_on(&["status"]),
                1 => read_on(&["output", "--limit", &limit]),
                2 => read_on(&["output"]),
                3 => read_on(&["wait", "--timeout", "0.01"]),
                _ => continue,
            };
            matches += usize::from(reply["matched"] == LINE);
        }
        s.write(format!("{}.end", parts[0].len()), "");
        matches += usize::from(read_on(&until[..3])["matched"] == LINE);
        assert_eq!(read_on(&["wait"])["exit_code"], 0);
        assert_eq!((read, matches), (whole, 1), "seed {seed}");
    }
}

#[test]
fn a_cursor_of_another_job_or_of_none_is_refused() {
    let s = Scratch::new();
    let (one, other) = (start_job(&s, HOLD), start_job(&s, HOLD));
    for verb in ["status", "output", "wait"] {
        let since = |cursor: &str| jobs(&s, &[verb, &one, "--since", cursor]).output();
        since(text(&status(&s, &other), "cursor"))
            .expect_code(125)
            .expect_stderr(&other);
        since("12").expect_code(125).expect_stderr("is no cursor");
    }
}

#[test]
fn output_gives_the_last_lines_or_a_page() {
    let s = Scratch::new();
    let id = start_job(&s, &format!("{HOLD}; seq 200000; printf 'a\\nb\\nc' >&2"));
    release(&s);
    wait(&s, &id);
    let tail = jobs(&s, &["output", &id, "--tail", "2"]).output();
    assert_eq!((&*tail.stdout, &*tail.stderr), ("199999\n200000\n", "b\nc"));
    assert_eq!(output(&s, &id, &["--tail", "0"])["stdout"], "");
    let many = output(&s, &id, &["--tail", "150000"]);
    assert!(text(&many, "stdout").starts_with("50001\n") && many["stderr"] == "a\nb\nc");

    let page = output(&s, &id, &["--limit", "5"]);
    assert!(page["stdout"] == "1\n2\n3" && page["stderr"] == "" && page["more"] == true);
    let next = output(&s, &id, &["--limit", "3", "--since", text(&page, "cursor")]);
    assert_eq!(next["stdout"], "\n4\n");
    let rest = output(&s, &id, &["--offset", "1288888"]);
    assert!(rest["stdout"] == "200000\n" && rest["stderr"] == "a\nb\nc" && rest["more"] == false);
}

#[test]
fn following_in_json_gives_a_line_for_each_piece() {
    let s = Scratch::new();
    let id = start_job(&s, &format!("echo first; {HOLD}; echo second >&2; exit 3"));
    let follower = jobs(&s, &["output", "--json", "--follow", &id]).start();
    follower.wait_for("first");
    release(&s);
    let printed = follower.finish().expect_code(0).stdout;
    let lines: Vec<Value> = (printed.lines().map(serde_json::from_str))
        .collect::<Result<_, _>>()
        .unwrap();
    let all = |key| lines.iter().map(|line| text(line, key)).collect::<String>();
    assert_eq!((&*all("stdout"), &*all("stderr")), ("first\n", "second\n"));
    assert_eq!(lines[0]["status"], "background");
    assert_eq!(lines.last().unwrap()["exit_code"], 3);
}

#[test]
fn past_its_cap_a_running_job_keeps_its_head_and_a_rolling_tail() {
    let s = Scratch::new();
    s.block_with(&[], "[jobs]\nmax_output_bytes = 100000");
    let id = start_job(&s, &format!("seq 500000; {HOLD}; echo later; sleep 600"));
    let first = jobs(&s, &["wait", "--json", "--until", "^500000$", &id]);
    let first = first.output().expect_code(75).json();
    let stdout = text(&first, "stdout");
    assert!(stdout.starts_with("1\n2\n") && stdout.ends_with("\n499999\n500000\n"));
    assert_eq!(first["stdout_bytes"], 3_388_895);

    release(&s);
    wait_until("it prints more", || {
        output(&s, &id, &["--since", text(&first, "cursor")])["stdout"] == "later\n"
    });
    assert_eq!(
        output(&s, &id, &["--tail", "2"])["stdout"],
        "500000\nlater\n"
    );
    let whole = s.bash("seq 500000; echo later").output().stdout;
    let all = jobs(&s, &["output", &id]).output().stdout;
    let (head, rest) = all.split_once("\n[execgate: ").unwrap();
    let (dropped, tail) = rest.split_once(" bytes dropped]\n").unwrap();
    assert!(whole.starts_with(head) && whole.ends_with(tail));
    assert_eq!(dropped, (whole.len() - head.len() - tail.len()).to_string());

    let ended = jobs(&s, &["kill", "--json", &id]).output().json();
    assert!(jobs(&s, &["output", &id]).output().stdout == all);
    assert!(s.read(text(&ended, "stdout_file")) == all);
}

#[test]
fn both_streams_keep_their_order_when_they_are_one() {
    let s = Scratch::new();
    let count = "for n in {1..50}; do echo $n >&$((n % 2 + 1)); done";
    let bare = s.bash(&format!("{count} 2>&1")).output().stdout;
    let merged = s.exec(count).arg("--merge-output").output().json();
    assert!(merged["stdout"] == bare && merged["stderr"] == "");
    let call = |options| {
        s.bash(&format!("execgate exec {options} -c '{count}' 2>&1"))
            .output()
    };
    assert_eq!(call("").stdout, bare);
    assert!(text(&call("--json").json(), "stderr").starts_with("1\n3\n"));
}
