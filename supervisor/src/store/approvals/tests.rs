use std::os::unix::fs::PermissionsExt;

use super::*;

/// A record as version 1 writes it. Every later release has to read this.
const FIRST_FORMAT: &str = include_str!("../../../../tests/fuzz/seeds/approvals/question.json");

fn question(state: &Path, digest: &str) -> ApprovalRecord {
    let mut record = ApprovalRecord::parse(FIRST_FORMAT.as_bytes()).unwrap();
    (record.shown.id, record.shown.time) = (fresh_approval_id().unwrap(), Timestamp::now());
    record.key.digest = format!("{digest:0>64}");
    record.log.file = state.join("audit.jsonl");
    ApprovalRecord::new(record.shown, record.key, record.log)
}

fn given(choice: Choice) -> GivenAnswer {
    GivenAnswer {
        choice,
        by: "a test".into(),
        reason: None,
    }
}

fn held(store: &mut ApprovalStore, state: &Path, task: &str) -> (ApprovalRecord, Option<Presence>) {
    let mut record = question(state, "1");
    (record.held, record.shown.task) = (true, Some(task.into()));
    let presence = store.file(&mut record).unwrap();
    (record, presence)
}

fn filed(state: &Path, digest: &str, choice: Option<Choice>) -> ApprovalRecord {
    let (mut store, mut record) = (ApprovalStore::new(state), question(state, digest));
    store.file(&mut record).unwrap();
    choice.map(given).map_or(record.clone(), |answer| {
        store.answer(&record.shown.id, answer).unwrap()
    })
}

fn passes(state: &Path, record: &ApprovalRecord, task: &str) -> bool {
    let standing = ApprovalStore::new(state).consult(&record.key, Some(task));
    matches!(standing.unwrap(), Standing::Approved(_))
}

#[test]
fn of_concurrent_callers_one_uses_an_approval() {
    let state = tempfile::tempdir().unwrap();
    for _ in 0..20 {
        let record = filed(state.path(), "1", Some(Choice::Once));
        let passed = std::thread::scope(|scope| {
            let callers = [(); 8].map(|()| scope.spawn(|| passes(state.path(), &record, "t")));
            callers.map(|caller| caller.join().unwrap())
        });
        assert_eq!(passed.iter().filter(|&&passed| passed).count(), 1);
    }
}

#[test]
fn an_approval_for_a_task_holds_for_that_task_until_it_expires() {
    let state = tempfile::tempdir().unwrap();
    let mut record = filed(state.path(), "1", Some(Choice::Task));
    let tasks = ["deploy", "deploy", "other"].map(|task| passes(state.path(), &record, task));
    assert_eq!(tasks, [true, true, false]);
    record.expires = Timestamp::now();
    ApprovalStore::new(state.path()).save(&record).unwrap();
    assert!(!passes(state.path(), &record, "deploy"));
}

#[test]
fn a_yes_for_a_task_reaches_the_callers_that_wait_in_that_task() {
    let state = tempfile::tempdir().unwrap();
    let mut store = ApprovalStore::new(state.path());
    let [first, twin, stranger] =
        ["t", "t", "other"].map(|task| held(&mut store, state.path(), task));
    store
        .answer(&first.0.shown.id, given(Choice::Task))
        .unwrap();
    store.let_go(&first.0).unwrap();
    let latecomer = held(&mut store, state.path(), "t");
    for (record, _) in [&twin, &latecomer] {
        let answer = store.take_answer(record).unwrap().unwrap();
        assert_eq!(answer.remark(), "approved for the task");
    }
    assert_eq!(store.take_answer(&stranger.0).unwrap(), None);
    store.answer(&first.0.shown.id, given(Choice::No)).unwrap();
    assert!(!passes(state.path(), &first.0, "t"));
}

#[test]
fn without_the_lock_a_waiting_caller_gets_a_no_but_never_a_yes() {
    let state = tempfile::tempdir().unwrap();
    let mut store = ApprovalStore::new(state.path());
    let [approved, denied] = ["t", "t"].map(|task| held(&mut store, state.path(), task));
    store
        .answer(&approved.0.shown.id, given(Choice::Once))
        .unwrap();
    let lock = File::open(&store.folder).unwrap();
    lock.lock().unwrap();

    let error = store.take_answer(&approved.0).unwrap_err();
    assert!(error.to_string().ends_with("locked"), "{error}");
    store.answer(&denied.0.shown.id, given(Choice::No)).unwrap();
    assert_eq!(
        store.take_answer(&denied.0).unwrap(),
        Some(given(Choice::No))
    );
    store.let_go(&denied.0).unwrap();
    assert!(store.denial(&denied.0.key).is_some());
}

#[test]
fn a_flood_is_bounded_and_pushes_no_answer_out() {
    let state = tempfile::tempdir().unwrap();
    let approved = filed(state.path(), "f0000", Some(Choice::Once));
    for number in 0..MAX_RECORDS + 20 {
        filed(state.path(), &number.to_string(), None);
    }
    let (open, _) = ApprovalStore::new(state.path()).open_questions().unwrap();
    assert_eq!(open.len(), MAX_RECORDS);
    assert!(passes(state.path(), &approved, "t"));
}

#[test]
fn a_held_question_goes_with_its_caller_and_is_private() {
    let state = tempfile::tempdir().unwrap();
    let (mut store, mut record) = (
        ApprovalStore::new(state.path()),
        question(state.path(), "1"),
    );
    record.held = true;
    let presence = store.file(&mut record).unwrap();
    assert_eq!(store.open_questions().unwrap().0.len(), 1);
    assert!(!store.has_watcher());
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(
        [mode(&store.folder), mode(&store.path(&record))],
        [0o700, 0o600]
    );
    drop(presence);
    assert_eq!(store.open_questions().unwrap().0.len(), 0);
}

#[test]
fn a_damaged_or_newer_record_approves_nothing_and_says_why() {
    for (text, cause) in [("{", "damaged"), ("{\"version\":2}", "newer")] {
        let state = tempfile::tempdir().unwrap();
        let record = filed(state.path(), "1", Some(Choice::Once));
        let store = ApprovalStore::new(state.path());
        fs::write(store.path(&record), text).unwrap();
        assert!(!passes(state.path(), &record, "t"));
        let (_, faults) = store.open_questions().unwrap();
        assert!(format!("{:#}", faults[0]).contains(cause));
    }
}
