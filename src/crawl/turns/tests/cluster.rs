//! Keepers that share books, on a paused clock.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::{Arrivals, SECOND, ask, job, keeps_to, shares, site, turn};
use crate::crawl::agenda::{Micros, micros};
use crate::crawl::turns::*;

const DAY: Duration = Duration::from_secs(86_400);

struct Cluster {
    began: Instant,
    folios: Mutex<HashMap<Fingerprint, Folio>>,
    keepers: Mutex<Vec<Keeper>>,
    statements: AtomicUsize,
    random: Mutex<fastrand::Rng>,
    /// One call in so many fails, before or after it has had its effect.
    faults: u32,
}

struct Node {
    cluster: Arc<Cluster>,
    number: usize,
    keeper: Keeper,
    is_cut_off: AtomicBool,
}

fn cluster<const N: usize>(seed: u64, faults: u32) -> [(Arc<Node>, JoinHandle<()>); N] {
    let cluster = Arc::new(Cluster {
        began: Instant::now(),
        folios: Mutex::default(),
        keepers: Mutex::default(),
        statements: AtomicUsize::new(0),
        random: Mutex::new(fastrand::Rng::with_seed(seed)),
        faults,
    });
    std::array::from_fn(|number| {
        let keeper = Keeper::default();
        keeper.join_cluster(number as u64);
        cluster.keepers.lock().unwrap().push(keeper.clone());
        let node = Arc::new(Node {
            cluster: cluster.clone(),
            number,
            keeper,
            is_cut_off: AtomicBool::new(false),
        });
        let own = node.clone();
        let task = tokio::spawn(async move { own.keeper.keep_books(&*own).await });
        (node, task)
    })
}

fn keepers<const N: usize>() -> [Keeper; N] {
    cluster(0, u32::MAX).map(|node| node.0.keeper.clone())
}

impl Node {
    async fn travel(&self) -> Result<(), ()> {
        let roll = self
            .cluster
            .random
            .lock()
            .unwrap()
            .u32(..self.cluster.faults);
        sleep(Duration::from_millis(1)).await;
        (roll > 0 && !self.is_cut_off.load(Relaxed))
            .then_some(())
            .ok_or(())
    }

    fn others(&self) -> Vec<Keeper> {
        let mut all = self.cluster.keepers.lock().unwrap().clone();
        all.remove(self.number);
        all
    }
}

impl Books for Node {
    type Error = ();

    async fn read(&self, keys: &[Fingerprint]) -> Result<(Micros, Vec<Folio>), ()> {
        self.travel().await?;
        self.cluster.statements.fetch_add(1, Relaxed);
        let find = |key| self.cluster.folios.lock().unwrap().get(key).cloned();
        let time = micros(self.cluster.began.elapsed() + 1000 * DAY);
        Ok((time, keys.iter().filter_map(find).collect()))
    }

    async fn write(&self, rewrites: &[Rewrite]) -> Result<Vec<Fingerprint>, ()> {
        self.travel().await?;
        self.cluster.statements.fetch_add(1, Relaxed);
        let (mut written, mut news) = (Vec::new(), Vec::new());
        for one in rewrites {
            let (mut folios, key) = (self.cluster.folios.lock().unwrap(), one.folio.key);
            if folios.get(&key).map_or(0, |old| old.version) == one.replaces {
                folios.insert(key, one.folio.clone());
                written.push(key);
                news.extend(one.concerns.iter().map(|node| (*node, key)));
            }
        }
        self.travel().await?;
        for other in self.others() {
            (news.iter()).for_each(|(node, key)| other.call(*node, &[*key]));
        }
        Ok(written)
    }

    async fn rest(&self, sites: &[(String, Duration)]) -> Result<(), ()> {
        self.travel().await?;
        for other in self.others() {
            (sites.iter()).for_each(|(site, wait)| other.rest(site.clone(), *wait));
        }
        Ok(())
    }
}

fn total(arrivals: &Arrivals) -> usize {
    arrivals.lock().unwrap().len()
}

#[tokio::test(start_paused = true)]
async fn a_limit_is_used_fully_and_fairly_in_few_statements() {
    async fn share((count, period, seconds): (u32, u64, u32)) -> Option<String> {
        let (nodes, arrivals) = (cluster::<3>(0, u32::MAX), Arrivals::default());
        let period = Duration::from_millis(period);
        for (name, node) in [0, 0, 1, 2].into_iter().enumerate() {
            let limits = vec![site("a", count, period)];
            job(&nodes[node].0.keeper, name, limits, 1, &arrivals);
        }
        sleep(SECOND * seconds).await;
        let allowed = f64::from(seconds * count) / period.as_secs_f64();
        let (shares, statements) = (
            shares::<4>(&arrivals),
            nodes[0].0.cluster.statements.load(Relaxed),
        );
        let seen =
            format!("{count} in {period:?}: {shares:?} of {allowed}, {statements} statements");
        nodes.iter().for_each(|node| node.0.keeper.leave());
        let is_good = keeps_to(&arrivals, count as usize, period)
            && total(&arrivals) as f64 >= 0.95 * allowed
            && shares.iter().all(|share| *share as f64 >= 0.18 * allowed)
            && statements <= 40 * seconds as usize;
        (!is_good).then_some(seen)
    }
    let limits = [
        (200, 1000, 30),
        (1, 50, 60),
        (1, 1000, 200),
        (5, 400, 60),
        (3, 9000, 900),
    ];
    let failures = futures_util::future::join_all(limits.map(share)).await;
    assert!(failures.iter().all(Option::is_none), "{failures:?}");
}

#[tokio::test(start_paused = true)]
async fn a_node_that_has_a_limit_to_itself_only_renews_it() {
    let ([(node, _), _], arrivals) = (cluster(0, u32::MAX), Arrivals::default());
    job(&node.keeper, 0, vec![site("a", 500, SECOND)], 1, &arrivals);
    sleep(SECOND * 30).await;
    let statements = node.cluster.statements.load(Relaxed);
    assert!(
        total(&arrivals) >= 14_500 && statements <= 90,
        "{statements}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_long_window_is_neither_overspent_nor_tied_up() {
    let ([first, second, third], arrivals) = (keepers(), Arrivals::default());
    let hour = SECOND * 3600;
    let (limits, mut link) = ([site("a", 1000, hour)], first.link("shop"));
    for number in 0..300 {
        let id = turn(&mut link, number, ask(&limits)).await;
        link.calls.send(Call::Spend(id)).ok();
    }
    job(&second, 0, limits.to_vec(), 1, &arrivals);
    job(&third, 1, limits.to_vec(), 1, &arrivals);
    sleep(SECOND * 10).await;
    assert_eq!(total(&arrivals), 700);
    sleep(hour - SECOND * 20).await;
    assert_eq!(total(&arrivals), 700);
    sleep(SECOND * 200).await;
    assert_eq!(total(&arrivals), 1700);
    assert!(shares::<2>(&arrivals).iter().all(|share| *share >= 600));
}

#[tokio::test(start_paused = true)]
async fn a_dead_node_costs_a_long_window_little() {
    let ([(dying, task), (other, _)], arrivals) = (cluster(0, u32::MAX), Arrivals::default());
    job(&dying.keeper, 0, vec![site("a", 1000, DAY)], 1, &arrivals);
    sleep(SECOND / 20).await;
    task.abort();
    job(&other.keeper, 1, vec![site("a", 1000, DAY)], 1, &arrivals);
    sleep(SECOND * 30).await;
    let shares = shares::<2>(&arrivals);
    assert!(
        (20..900).contains(&shares[0]) && (980..=1000).contains(&total(&arrivals)),
        "{shares:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_caller_on_another_node_takes_the_next_turn() {
    for (count, period) in [(1, SECOND), (1, SECOND * 30), (10, SECOND)] {
        let ([first, second, third], arrivals) = (keepers(), Arrivals::default());
        let limits = [site("a", count, period)];
        for name in 0..6 {
            job(
                [&first, &second][name % 2],
                name,
                limits.to_vec(),
                0,
                &arrivals,
            );
        }
        sleep(period * 7 + period / 2).await;
        let urgent = Ask {
            is_urgent: true,
            ..ask(&limits)
        };
        let granted = timeout(period, turn(&mut third.link("shop"), 0, urgent)).await;
        assert!(granted.is_ok(), "{count} in {period:?}");
        [first, second].iter().for_each(Keeper::leave);
    }
}

#[tokio::test(start_paused = true)]
async fn the_stricter_of_two_nodes_delays_holds_for_both() {
    let ([first, second], arrivals) = (keepers(), Arrivals::default());
    job(&first, 0, vec![site("a", 1, SECOND)], 0, &arrivals);
    sleep(SECOND / 2).await;
    job(&second, 1, vec![site("a", 1, SECOND / 10)], 0, &arrivals);
    sleep(SECOND * 39).await;
    assert!(keeps_to(&arrivals, 1, SECOND));
    assert_eq!(shares(&arrivals), [21, 19]);
}

#[tokio::test(start_paused = true)]
async fn a_site_that_waits_on_one_node_takes_nothing_from_its_spiders_rate() {
    let ([first, second], arrivals) = (keepers(), Arrivals::default());
    let spider = (Subject::Spider("books".into()), site("", 1, SECOND).1);
    job(
        &first,
        0,
        vec![site("slow", 1, DAY), spider.clone()],
        0,
        &arrivals,
    );
    job(&second, 1, vec![spider], 0, &arrivals);
    sleep(SECOND * 59 + SECOND / 2).await;
    assert_eq!(shares(&arrivals), [1, 59]);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_cut_off_waits_and_one_that_leaves_hands_over() {
    let ([(first, task), (second, _)], arrivals) = (cluster(0, u32::MAX), Arrivals::default());
    job(&first.keeper, 0, vec![site("a", 20, SECOND)], 5, &arrivals);
    job(&second.keeper, 1, vec![site("a", 20, SECOND)], 5, &arrivals);
    let during = async |seconds| {
        let before = shares::<2>(&arrivals);
        sleep(SECOND * seconds).await;
        [0, 1].map(|job| shares::<2>(&arrivals)[job] - before[job])
    };
    during(5).await;
    second.is_cut_off.store(true, Relaxed);
    during(9).await;
    assert!(matches!(during(10).await, [(190..), 0]));
    second.is_cut_off.store(false, Relaxed);
    during(5).await;
    assert!(matches!(during(10).await, [(80..), (80..)]));
    first.keeper.leave();
    task.await.unwrap();
    assert!(matches!(during(4).await, [..=10, (70..)]));
    assert!(keeps_to(&arrivals, 20, SECOND));
}

#[tokio::test(start_paused = true)]
async fn mixed_limits_hold_and_starve_nobody_while_statements_fail() {
    async fn mix(seed: u64) {
        let nodes = cluster::<3>(seed, 40);
        let (mut random, arrivals) = (fastrand::Rng::with_seed(seed), Arrivals::default());
        let limits = ["a", "b", "c", "d"].map(|name| {
            let period = Duration::from_millis(random.u64(300..3000));
            site(name, random.u32(1..4), period)
        });
        let jobs: [&[usize]; 8] = [&[0], &[1], &[2], &[3], &[0, 2], &[0, 3], &[1, 2], &[1, 3]];
        for (name, own) in jobs.iter().enumerate() {
            let own = own.iter().map(|at| limits[*at].clone()).collect();
            job(&nodes[random.usize(..3)].0.keeper, name, own, 40, &arrivals);
        }
        for _ in 0..8 {
            let node = &nodes[random.usize(..3)].0;
            node.is_cut_off.store(true, Relaxed);
            sleep(Duration::from_millis(random.u64(..9000))).await;
            node.is_cut_off.store(false, Relaxed);
            sleep(SECOND * 20).await;
        }
        let shares = shares::<8>(&arrivals);
        assert!(shares.iter().all(|share| *share >= 4), "{seed} {shares:?}");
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
async fn a_machines_counts_and_rests_carry_over_to_a_cluster() {
    let folder = tempfile::tempdir().unwrap();
    let (file, alone, arrivals) = (
        folder.path().join("rates"),
        Keeper::default(),
        Arrivals::default(),
    );
    alone.keep_in(file.clone());
    let (mut link, daily) = (alone.link("shop"), [site("a", 5, DAY)]);
    link.calls.send(Call::Rest("b".into(), DAY)).ok();
    for number in 0..3 {
        turn(&mut link, number, ask(&daily)).await;
    }
    let [(first, _), (second, _)] = cluster(0, u32::MAX);
    carry_diary(file, &*first).await.unwrap();
    job(&second.keeper, 0, daily.to_vec(), 0, &arrivals);
    sleep(SECOND * 60).await;
    assert_eq!(total(&arrivals), 2);
    let rests = second.keeper.link("shop").words.recv().await;
    assert!(matches!(rests, Some(Word::Rests(all)) if all[0].0 == "b"));
}
