//! Crawls that take turns from a keeper, on a paused clock.

mod cluster;

use std::sync::{Arc, Mutex};

use tokio::time::{sleep, timeout};

use super::table::{LEASE, MOST_WINDOWS, Table};
use super::window::BREATH;
use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn site(name: &str, count: u32, period: Duration) -> (Subject, Rate) {
    (Subject::Site(name.into()), Rate { count, period })
}

fn ask(limits: &[(Subject, Rate)]) -> Ask {
    Ask {
        limits: limits.to_vec(),
        is_urgent: false,
        priority: 0,
    }
}

async fn turn(link: &mut Link, number: u64, ask: Ask) -> TurnId {
    link.calls.send(Call::Ask((0, number), ask)).ok().unwrap();
    loop {
        match link.words.recv().await {
            Some(Word::Grant(id, _)) => return id,
            Some(_) => {}
            None => std::future::pending().await,
        }
    }
}

/// When each request reached the site, and whose it was.
type Arrivals = Arc<Mutex<Vec<(Instant, usize)>>>;

/// Sends requests for ever. Each takes up to `jitter` milliseconds to arrive.
fn job(keeper: &Keeper, name: usize, limits: Vec<(Subject, Rate)>, jitter: u64, to: &Arrivals) {
    let (mut link, arrivals) = (keeper.link("shop"), to.clone());
    let mut random = fastrand::Rng::with_seed(name as u64);
    tokio::spawn(async move {
        for number in 0.. {
            let id = turn(&mut link, number, ask(&limits)).await;
            let way = sleep(Duration::from_millis(random.u64(..=jitter)));
            let (calls, arrivals) = (link.calls.clone(), arrivals.clone());
            tokio::spawn(async move {
                way.await;
                arrivals.lock().unwrap().push((Instant::now(), name));
                let _ = calls.send(Call::Spend(id));
            });
        }
    });
}

fn shares<const N: usize>(arrivals: &Arrivals) -> [usize; N] {
    let arrivals = arrivals.lock().unwrap();
    std::array::from_fn(|name| arrivals.iter().filter(|one| one.1 == name).count())
}

fn keeps_to(arrivals: &Arrivals, count: usize, period: Duration) -> bool {
    let arrivals = arrivals.lock().unwrap();
    (arrivals.windows(count + 1)).all(|run| run[count].0 - run[0].0 >= period)
}

#[tokio::test(start_paused = true)]
async fn three_jobs_with_a_delay_of_a_second_send_one_request_a_second() {
    let (keeper, arrivals) = (Keeper::default(), Arrivals::default());
    (0..3).for_each(|name| job(&keeper, name, vec![site("a", 1, SECOND)], 0, &arrivals));
    sleep(SECOND * 299 + SECOND / 2).await;
    assert!(keeps_to(&arrivals, 1, SECOND));
    assert_eq!(shares(&arrivals), [100; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_shared_rate_is_used_fully_and_fairly_however_requests_are_delayed() {
    let (keeper, arrivals) = (Keeper::default(), Arrivals::default());
    (0..4).for_each(|name| job(&keeper, name, vec![site("a", 200, SECOND)], 30, &arrivals));
    sleep(SECOND * 20).await;
    assert!(keeps_to(&arrivals, 200, SECOND));
    assert!(shares::<4>(&arrivals).iter().all(|share| *share >= 950));
}

#[tokio::test(start_paused = true)]
async fn the_stricter_of_two_delays_holds_for_both() {
    let (keeper, arrivals) = (Keeper::default(), Arrivals::default());
    job(&keeper, 0, vec![site("a", 1, SECOND)], 0, &arrivals);
    job(&keeper, 1, vec![site("a", 1, SECOND / 10)], 0, &arrivals);
    sleep(SECOND * 19 + SECOND / 2).await;
    assert!(keeps_to(&arrivals, 1, SECOND));
    assert_eq!(shares(&arrivals), [10; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_site_takes_nothing_from_its_spiders_rate() {
    let (keeper, arrivals) = (Keeper::default(), Arrivals::default());
    let spider = (Subject::Spider("books".into()), site("", 1, SECOND).1);
    let slow = vec![site("slow", 1, SECOND * 3600), spider.clone()];
    job(&keeper, 0, slow, 0, &arrivals);
    job(&keeper, 1, vec![spider], 0, &arrivals);
    sleep(SECOND * 59 + SECOND / 2).await;
    assert_eq!(shares(&arrivals), [1, 59]);
}

#[tokio::test(start_paused = true)]
async fn a_caller_takes_the_next_turn() {
    let (keeper, limits) = (Keeper::default(), [site("a", 1, SECOND)]);
    (0..5).for_each(|name| job(&keeper, name, limits.to_vec(), 0, &Arrivals::default()));
    sleep(SECOND * 7 + SECOND / 2).await;
    let urgent = Ask {
        is_urgent: true,
        ..ask(&limits)
    };
    let granted = timeout(SECOND, turn(&mut keeper.link("shop"), 0, urgent)).await;
    assert!(granted.is_ok());
}

#[tokio::test(start_paused = true)]
async fn the_turn_of_a_dead_or_frozen_worker_is_neither_lost_nor_given_twice() {
    let (keeper, limits) = (Keeper::default(), [site("a", 1, SECOND)]);
    let [mut dead, mut frozen, mut last] = [(); 3].map(|()| keeper.link("shop"));
    let began = Instant::now();
    turn(&mut dead, 0, ask(&limits)).await;
    dead.calls.send(Call::Ask((0, 1), ask(&limits))).ok();
    drop(dead);
    turn(&mut frozen, 0, ask(&limits)).await;
    assert_eq!(began.elapsed(), SECOND);
    let id = turn(&mut last, 0, ask(&limits)).await;
    assert_eq!(began.elapsed(), SECOND + LEASE + SECOND);
    last.calls.send(Call::Refund(id)).ok();
    turn(&mut last, 1, ask(&limits)).await;
    assert_eq!(began.elapsed(), SECOND + LEASE + SECOND + BREATH);
}

#[tokio::test(start_paused = true)]
async fn a_request_under_two_busy_limits_gets_its_share_of_both() {
    let (keeper, arrivals) = (Keeper::default(), Arrivals::default());
    let spider = (Subject::Spider("books".into()), site("", 1, SECOND).1);
    job(&keeper, 0, vec![site("a", 1, SECOND)], 0, &arrivals);
    sleep(SECOND / 2).await;
    job(&keeper, 1, vec![spider.clone()], 0, &arrivals);
    sleep(SECOND / 4).await;
    job(&keeper, 2, vec![site("a", 1, SECOND), spider], 0, &arrivals);
    sleep(SECOND * 300).await;
    let shares = shares::<3>(&arrivals);
    assert!(shares.iter().all(|share| *share >= 40), "{shares:?}");
    for apart in [0, 1] {
        let mut rest = arrivals.lock().unwrap().clone();
        rest.retain(|one| one.1 != apart);
        assert!(keeps_to(&Arc::new(rest.into()), 1, SECOND));
    }
}

#[tokio::test(start_paused = true)]
async fn jobs_with_mixed_limits_all_get_turns_and_break_no_limit() {
    async fn mix(seed: u64) {
        let (keeper, arrivals) = (Keeper::default(), Arrivals::default());
        let mut random = fastrand::Rng::with_seed(seed);
        let limits = ["a", "b", "c", "d"].map(|name| {
            let period = Duration::from_millis(random.u64(300..1500));
            site(name, random.u32(1..3), period)
        });
        let jobs: [&[usize]; 8] = [&[0], &[1], &[2], &[3], &[0, 2], &[0, 3], &[1, 2], &[1, 3]];
        for (name, own) in jobs.iter().enumerate() {
            let own = own.iter().map(|at| limits[*at].clone()).collect();
            job(&keeper, name, own, 40, &arrivals);
        }
        sleep(SECOND * 100).await;
        let shares = shares::<8>(&arrivals);
        assert!(shares.iter().all(|share| *share >= 5), "{seed} {shares:?}");
        for (at, (_, rate)) in limits.iter().enumerate() {
            let mut own = arrivals.lock().unwrap().clone();
            own.retain(|one| jobs[one.1].contains(&at));
            let own = Arc::new(own.into());
            assert!(keeps_to(&own, rate.count as usize, rate.period), "{seed}");
        }
    }
    futures_util::future::join_all((0..10).map(mix)).await;
}

#[tokio::test(start_paused = true)]
async fn a_restart_keeps_the_counts_the_turns_that_were_out_and_the_rests() {
    let folder = tempfile::tempdir().unwrap();
    let (file, hour) = (folder.path().join("rates"), SECOND * 3600);
    let start = || {
        let keeper = Keeper::default();
        keeper.keep_in(file.clone());
        keeper.link("shop")
    };
    let (mut before, hourly) = (start(), [site("a", 3, hour)]);
    let spent = turn(&mut before, 0, ask(&hourly)).await;
    before.calls.send(Call::Spend(spent)).ok();
    turn(&mut before, 1, ask(&hourly)).await;
    before.calls.send(Call::Rest("c".into(), hour)).ok();
    for number in 2..1_000 {
        let id = turn(&mut before, number, ask(&[site("b", 1, BREATH)])).await;
        before.calls.send(Call::Spend(id)).ok();
    }
    let unused = turn(&mut before, 1_000, ask(&hourly)).await;
    before.calls.send(Call::Refund(unused)).ok();
    sleep(BREATH).await;
    let mut bytes = std::fs::read(&file).unwrap();
    assert!(bytes.len() < 12_000);
    // The start of a note.
    bytes.extend([0x92, 0xcf, 0]);
    std::fs::write(&file, bytes).unwrap();

    let (mut after, began) = (start(), Instant::now());
    let rests = after.words.recv().await;
    assert!(matches!(rests, Some(Word::Rests(all)) if all[0].0 == "c" && all[0].1 > hour / 2));
    turn(&mut after, 0, ask(&hourly)).await;
    assert!(began.elapsed().is_zero());
    turn(&mut after, 1, ask(&hourly)).await;
    assert!((hour - SECOND * 60..=hour).contains(&began.elapsed()));
}

#[tokio::test(start_paused = true)]
async fn a_rest_reaches_the_workers_there_are_and_those_to_come() {
    let keeper = Keeper::default();
    let (first, mut second) = (keeper.link("shop"), keeper.link("news"));
    first.calls.send(Call::Rest("a".into(), SECOND * 3)).ok();
    sleep(SECOND).await;
    let rests = |wait| Some(Word::Rests(vec![("a".into(), wait)]));
    assert_eq!(second.words.recv().await, Some(Word::Rests(Vec::new())));
    assert_eq!(second.words.recv().await, rests(SECOND * 3));
    assert_eq!(keeper.link("shop").words.recv().await, rests(SECOND * 2));
}

#[test]
fn the_table_forgets_what_has_expired_and_never_outgrows_its_bound() {
    for (period, most) in [(SECOND, 256), (SECOND * 86_400, MOST_WINDOWS)] {
        let (mut table, mut now) = (Table::default(), Instant::now());
        let link = table.join("shop", tokio::sync::mpsc::unbounded_channel().0, now);
        for number in 0..5_000 {
            let limits = [site(&number.to_string(), 1, period)];
            table.call(link, Call::Ask((0, number), ask(&limits)), now);
            table.call(link, Call::Spend((0, number)), now);
            now += SECOND / 10;
            assert!(table.windows.len() <= most);
        }
    }
}
