use std::ops::Range;

use tempfile::TempDir;

use super::*;
use crate::crawl::{Batch, Cause, Fault, Outcome, Reason};
use crate::model::Stats;

/// On SQLite, or in a new database of the server whose URL is in `TEST_POSTGRES`.
async fn open() -> (Store, TempDir) {
    use sqlx::{Connection, Executor};
    let Ok(server) = std::env::var("TEST_POSTGRES") else {
        return open_file().await;
    };
    let name = format!("test{}", fastrand::u64(..));
    let mut db = sqlx::PgConnection::connect(&server).await.unwrap();
    let create = sqlx::AssertSqlSafe(format!("CREATE DATABASE {name}"));
    db.execute(create).await.unwrap();
    let database = Database::parse(&format!("{server}?dbname={name}")).unwrap();
    let store = Store::connect(&database).await.unwrap();
    // Only a live node can claim, and the default taker is this one.
    let node = "INSERT INTO nodes (seq, name, home, version, slots, projects, draining,
            timeout_ms, started_at, seen_at, steady_since)
        VALUES (0, '', '', '', 1, '[]', 0, 15000, 0, 0, 0)";
    sqlx::query(node).execute(&store.writer).await.unwrap();
    (store, TempDir::new().unwrap())
}

async fn open_file() -> (Store, TempDir) {
    let folder = TempDir::new().unwrap();
    let store = Store::open(&folder.path().join("db")).await.unwrap();
    (store, folder)
}

async fn add(store: &Store, id: &str, priority: i32) -> bool {
    let order = Order {
        project: "shop".into(),
        spider: "books".into(),
        priority: priority.into(),
        inputs: Inputs::default(),
    };
    store.add(id, &order, &order.inputs).await.unwrap()
}

async fn claim(store: &Store) -> Claim {
    store
        .claim(&Taker::default())
        .await
        .unwrap()
        .taken()
        .unwrap()
}

fn numbered(lines: Range<u64>) -> String {
    lines.map(|n| format!("{{\"n\":{n:0>60}}}\n")).collect()
}

fn batch(items: Range<u64>) -> Batch {
    Batch {
        ledger: format!("ledger {}", items.end).into(),
        snapshot: Some(format!("snapshot {}", items.end).into()),
        stats: Stats {
            items: items.end,
            ..Stats::default()
        },
        items: numbered(items).into(),
        ..Batch::default()
    }
}

async fn commit(store: &Store, lease: Lease, batch: Batch) -> Option<State> {
    let entry = Entry::of_batch(batch).await;
    store.commit(lease, &entry).await.unwrap()
}

async fn end(store: &Store, lease: Lease, ending: Ending) -> Option<State> {
    let entry = Entry::of_log(String::new(), Some(ending)).await;
    store.commit(lease, &entry).await.unwrap()
}

fn lost() -> Ending {
    Ending::Lost("it died".into())
}

fn judged(reason: Reason, fault: Option<Fault>) -> Ending {
    Ending::Judged(Outcome { reason, fault })
}

async fn items(store: &Store, offset: u64, limit: Option<u64>) -> String {
    let lines = store.lines("a", Feed::Items, offset, limit).await;
    let (mut lines, mut text) = (lines.unwrap().unwrap(), String::new());
    while let Some(page) = lines.page().await.unwrap() {
        text += str::from_utf8(&page).unwrap();
    }
    text
}

#[tokio::test]
async fn jobs_are_claimed_by_priority_and_then_by_age() {
    let (store, _folder) = open().await;
    for (id, priority) in [("a", 0), ("b", -1), ("c", 5), ("d", 0)] {
        assert!(add(&store, id, priority).await);
    }
    assert!(!add(&store, "a", 9).await);
    for id in ["c", "a", "d", "b"] {
        assert_eq!(claim(&store).await.id, id);
    }
    assert!(
        store
            .claim(&Taker::default())
            .await
            .unwrap()
            .taken()
            .is_none()
    );
}

#[tokio::test]
async fn any_stretch_of_items_reads_back_as_it_was_written() {
    let (store, _folder) = open().await;
    add(&store, "a", 0).await;
    let lease = claim(&store).await.lease;
    for part in [0..1, 1..1, 1..40_000, 40_000..40_003] {
        commit(&store, lease, batch(part)).await;
    }
    assert!(items(&store, 0, None).await == numbered(0..40_003));
    assert_eq!(items(&store, u64::MAX, Some(u64::MAX)).await, "");
    let mut random = fastrand::Rng::with_seed(1);
    let edges = [(0, 0), (0, 1), (1, 1), (39_999, 2), (40_002, 9)];
    let others = (0..20).map(|_| (random.u64(..40_000), random.u64(..9_000)));
    for (offset, limit) in edges.into_iter().chain(others) {
        let wanted = numbered(offset..(offset + limit).min(40_003));
        let found = items(&store, offset, Some(limit)).await;
        assert!(found == wanted, "{offset}+{limit}");
    }
}

#[tokio::test]
async fn a_tail_misses_no_line_that_was_stored_while_it_read() {
    let (store, _folder) = open().await;
    add(&store, "a", 0).await;
    let lease = claim(&store).await.lease;
    commit(&store, lease, batch(0..2)).await;
    let tail = store.lines("a", Feed::Items, 0, None).await;
    let mut tail = tail.unwrap().unwrap();
    commit(&store, lease, batch(2..5)).await;
    assert_eq!(tail.page().await.unwrap().unwrap(), numbered(0..2));
    assert_eq!(tail.extend().await.unwrap().0, State::Running);
    assert_eq!(tail.page().await.unwrap().unwrap(), numbered(2..5));
}

#[tokio::test]
async fn an_attempt_given_up_for_dead_cannot_write() {
    let (store, _folder) = open().await;
    add(&store, "a", 0).await;
    let first = claim(&store).await.lease;
    commit(&store, first, batch(0..2)).await;
    commit(&store, first, batch(2..3)).await;
    assert_eq!(end(&store, first, lost()).await, Some(State::Pending));
    assert_eq!(commit(&store, first, batch(3..4)).await, None);
    let second = claim(&store).await.lease;
    assert_eq!(commit(&store, first, batch(3..4)).await, None);
    assert_eq!(items(&store, 0, None).await, numbered(0..3));
    let committed = store.committed(second).await.unwrap();
    assert_eq!(committed.ledgers, 2);
    let ledgers = store.ledgers(second, 0..2).await.unwrap();
    assert_eq!(ledgers, ["ledger 2", "ledger 3"]);
    assert_eq!(committed.snapshot.unwrap(), "snapshot 3");
    assert_eq!(committed.stats.items, 3);
}

#[tokio::test]
async fn an_entry_that_is_sent_again_is_stored_once() {
    let (store, _folder) = open().await;
    add(&store, "a", 0).await;
    let lease = claim(&store).await.lease;
    let mut last = Entry::of_batch(batch(2..3)).await;
    last.ending = Some(judged(Reason::Finished, None));
    let first = Entry::of_batch(batch(0..2)).await;
    for (entry, state) in [(first, State::Running), (last, State::Finished)] {
        for _ in 0..2 {
            assert_eq!(store.commit(lease, &entry).await.unwrap(), Some(state));
        }
    }
    assert_eq!(items(&store, 0, None).await, numbered(0..3));
}

#[tokio::test]
async fn a_node_that_was_given_up_cannot_even_log() {
    let (store, _folder) = open().await;
    add(&store, "a", 0).await;
    let lease = claim(&store).await.lease;
    end(&store, lease, Ending::Orphaned).await;
    let line = Entry::of_log("late\n".into(), None).await;
    assert_eq!(store.commit(lease, &line).await.unwrap(), None);
}

#[tokio::test]
async fn ledgers_come_back_in_pages_of_a_bounded_size() {
    let (store, _folder) = open().await;
    add(&store, "a", 0).await;
    let lease = claim(&store).await.lease;
    for (n, kib) in (0..).zip([600, 0, 600, 3000, 1, 1]) {
        let ledger = vec![n; kib << 10].into();
        commit(
            &store,
            lease,
            Batch {
                ledger,
                ..Batch::default()
            },
        )
        .await;
    }
    for (numbers, found) in [(0..5, &[0, 2][..]), (2..5, &[3]), (3..4, &[4]), (5..9, &[])] {
        let page = store.ledgers(lease, numbers).await.unwrap();
        assert_eq!(page.iter().map(|one| one[0]).collect::<Vec<_>>(), found);
    }
}

#[tokio::test]
async fn three_attempts_without_progress_fail_a_job_and_a_clean_stop_is_none() {
    let (store, _folder) = open().await;
    add(&store, "a", 0).await;
    let suspended = || judged(Reason::Suspended, None);
    for (items, ending, state) in [
        (0..0, lost(), State::Pending),
        (0..0, lost(), State::Pending),
        (0..1, lost(), State::Pending),
        (1..1, lost(), State::Pending),
        (1..1, suspended(), State::Pending),
        (1..1, lost(), State::Pending),
        (1..1, suspended(), State::Pending),
        (1..1, lost(), State::Failed),
    ] {
        let lease = claim(&store).await.lease;
        commit(&store, lease, batch(items)).await;
        assert_eq!(end(&store, lease, ending).await, Some(state));
    }
    let job = store.job("a").await.unwrap().unwrap();
    assert_eq!(job.attempts, 6);
    assert_eq!(job.finish_reason.unwrap(), "crashed");
    assert!(job.error.unwrap().ends_with("it died"));
}

#[tokio::test]
async fn a_crash_does_not_undo_a_cancellation() {
    let (store, _folder) = open().await;
    add(&store, "a", 0).await;
    claim(&store).await;
    store.halt("a", State::Cancelled).await.unwrap();
    let lease = store.leases().await.unwrap()[0].lease;
    assert_eq!(end(&store, lease, lost()).await, Some(State::Cancelled));
}

#[tokio::test]
async fn an_ending_can_hold_its_job_until_a_time() {
    let (store, _folder) = open().await;
    for (id, time) in [("later", now() + 3_600_000), ("due", now())] {
        add(&store, id, 0).await;
        let mut entry = Entry::of_log(String::new(), Some(judged(Reason::Suspended, None))).await;
        entry.not_before = Some(jobs::time_of(time));
        store
            .commit(claim(&store).await.lease, &entry)
            .await
            .unwrap();
        assert_eq!(store.next_release().await.unwrap(), entry.not_before);
    }
    assert!(
        store
            .claim(&Taker::default())
            .await
            .unwrap()
            .taken()
            .is_none()
    );
    store.release().await.unwrap();
    assert_eq!(claim(&store).await.id, "due");
    assert!(
        store
            .claim(&Taker::default())
            .await
            .unwrap()
            .taken()
            .is_none()
    );
}

#[tokio::test]
async fn only_a_finished_job_loses_its_journal() {
    let (store, _folder) = open().await;
    let fault = Fault::new(Cause::Site, "no page");
    for (id, ending, kept) in [
        ("a", judged(Reason::Finished, None), 0),
        ("b", judged(Reason::Finished, Some(fault)), 1),
        ("c", judged(Reason::Cancelled, None), 1),
    ] {
        add(&store, id, 0).await;
        end(&store, claim(&store).await.lease, lost()).await;
        let lease = claim(&store).await.lease;
        commit(&store, lease, batch(0..1)).await;
        end(&store, lease, ending).await;
        let committed = store.committed(lease).await.unwrap();
        assert_eq!(committed.ledgers as usize, kept, "{id}");
        assert_eq!(committed.snapshot.iter().len(), kept, "{id}");
    }
}

#[tokio::test]
async fn writers_at_the_same_time_never_find_the_database_locked() {
    let (store, _folder) = open_file().await;
    let mut tasks = tokio::task::JoinSet::new();
    for n in 0..40 {
        let store = store.clone();
        tasks.spawn(async move {
            add(&store, &n.to_string(), 0).await;
            let lease = claim(&store).await.lease;
            commit(&store, lease, batch(0..5)).await;
            end(&store, lease, judged(Reason::Finished, None)).await
        });
    }
    assert_eq!(tasks.join_all().await, [Some(State::Finished); 40]);
}

#[tokio::test]
async fn a_reader_who_stalls_does_not_make_the_write_ahead_log_grow() {
    let (store, folder) = open_file().await;
    add(&store, "a", 0).await;
    let lease = claim(&store).await.lease;
    commit(&store, lease, batch(0..80_000)).await;
    let stalled = store.lines("a", Feed::Items, 0, None).await;
    let mut stalled = stalled.unwrap().unwrap();
    stalled.page().await.unwrap();
    let mut noise = vec![0; 1 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let noise = bytes::Bytes::from(noise);
    for _ in 0..40 {
        let batch = Batch {
            ledger: noise.clone(),
            ..Batch::default()
        };
        commit(&store, lease, batch).await;
        let size = folder.path().join("db-wal").metadata().unwrap().len();
        assert!(size < 10 << 20, "{size}");
    }
    assert!(stalled.page().await.unwrap().is_some());
}

#[tokio::test]
async fn a_database_from_a_newer_release_is_refused() {
    let (store, folder) = open_file().await;
    let future = "INSERT INTO _sqlx_migrations
        (version, description, success, checksum, execution_time) VALUES (9999, '', 1, x'00', 0)";
    sqlx::query(future).execute(&store.writer).await.unwrap();
    store.close().await;
    let reopened = Store::open(&folder.path().join("db")).await;
    assert!(matches!(reopened, Err(Error::Newer)));
}

async fn plan(store: &Store, statement: &str) -> String {
    let explain = sqlx::AssertSqlSafe(format!("EXPLAIN QUERY PLAN {statement}"));
    let steps = sqlx::query_as(explain).fetch_all(&store.readers).await;
    let steps: Vec<(i64, i64, i64, String)> = steps.unwrap();
    let plan: String = steps.into_iter().map(|step| step.3 + "\n").collect();
    assert!(!plan.contains("SCAN") && !plan.contains("TEMP"), "{plan}");
    plan
}

#[tokio::test]
async fn no_listing_claim_or_sweep_reads_through_the_history() {
    let (store, _folder) = open_file().await;
    for set in 0..8 {
        let has = |bit: u8| set & (1 << bit) != 0;
        let filter = Filter {
            project: has(0).then(String::new),
            spider: has(1).then(String::new),
            state: has(2).then_some(State::Pending),
            ..Filter::default()
        };
        let plan = plan(&store, filter.query(100, false).sql().as_str()).await;
        for (bit, column) in (0..).zip(["project=?", "spider=?", "state=?"]) {
            assert_eq!(plan.contains(column), has(bit), "{plan}");
        }
    }
    for (statement, search) in [
        (queue::FIRST, "jobs_queue (state=?)"),
        (queue::NEXT_SPIDER, "(state=? AND project=? AND spider>?)"),
        (queue::NEXT_PROJECT, "(state=? AND project>?)"),
        (queue::RUNNING, "(project=? AND spider=? AND state=?)"),
        (queue::NEXT_RELEASE, "jobs_held"),
        (queue::RELEASE, "(not_before<?)"),
        (control::DELETE_OLD, "(finished_at<?)"),
        (checks::DELETE_OLD, "(finished_at<?)"),
        (schedules::NEXT_FIRING, "schedules_due"),
        (schedules::DUE, "schedules_due"),
        (schedules::OPEN_JOBS, "jobs_open_by_schedule"),
        (schedules::MOVE_UP, "jobs_open_by_schedule"),
        (schedules::OPEN_CHECKS, "checks_open_by_schedule"),
        (deliveries::PENDING, "deliveries_pending"),
        (deliveries::REPLACED, "deliveries_owed"),
    ] {
        let plan = plan(&store, statement).await;
        assert!(plan.contains(search), "{plan}");
    }
}
