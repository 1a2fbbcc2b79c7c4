//! Sees one realtime call through to its answer, whatever becomes of the workers that it is given.
//!
//! A call has one timer. It first rings when a worker could have stuck, which is long after an
//! ordinary call has ended. A call runs a second time only if it has sent nothing but GETs and
//! no output, and never after it has killed a worker.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep, sleep_until, timeout_at};

use super::line::{Death, GRACE, Line, STUCK_AFTER, Seat, Ties, Work};
use super::pool::{Choice, MOST_EXTRA};
use super::version::Version;
use super::{Error, Result};
use crate::crawl::{Cause, Fault, Plan};
use crate::worker::messages::Answer;
use crate::worker::slate::Task;

/// Past a call's deadline, for the worker's own answer, which has the items so far.
const LATENESS: Duration = Duration::from_millis(250);

/// Between two looks for a worker while all are stuck.
const LOOK_AGAIN: Duration = Duration::from_millis(50);

/// After this many moves a call is slower to leave a worker, since each move fetches again.
const QUICK_MOVES: u32 = 2;

/// An answer, or the fault that there was none in time.
pub type Ending = std::result::Result<Answer, Fault>;

pub struct Passage<'a> {
    version: &'a Version,
    work: Work,
    began: Instant,
    deadline: Instant,
    moves: u32,
    /// It was on a worker that died of no known call, so it may be the cause.
    suspect: bool,
}

enum Stay {
    Answered(Answer),
    Late,
    Recalled,
}

/// Has one of the version's workers run the plan.
pub async fn answer(version: &Version, plan: Plan, ties: Ties) -> Result<Ending> {
    let _timed = super::metrics::time_call(&version.launcher.name);
    let mut passage = Passage::new(version, Work::Crawl(plan.into()));
    loop {
        if let Some(ending) = passage.leg(&ties).await? {
            return Ok(ending);
        }
    }
}

impl Passage<'_> {
    pub fn new(version: &Version, work: Work) -> Passage<'_> {
        let timeout = match &work {
            Work::Crawl(plan) => plan.timeout().expect("a call has a timeout"),
            Work::Route(visit) => visit.timeout,
        };
        let began = Instant::now();
        Passage {
            version,
            work,
            began,
            deadline: began + timeout,
            moves: 0,
            suspect: false,
        }
    }

    /// Gives the call to one worker. `None` if it has been taken back, and is to run again.
    pub async fn leg(&mut self, ties: &Ties) -> Result<Option<Ending>> {
        let timer = pin!(sleep_until(self.look_after(self.began, STUCK_AFTER)));
        let line = self.line().await?;
        let seat = line.call(&self.work, ties, self.began.elapsed());
        let seat = seat.ok_or_else(|| lost("takes no more calls"))?;
        match self.stay(seat, ties, timer).await? {
            Stay::Answered(answer) => Ok(Some(Ok(answer))),
            Stay::Recalled if Instant::now() < self.deadline => {
                self.moves += 1;
                Ok(None)
            }
            Stay::Recalled | Stay::Late => {
                let who = match self.work {
                    Work::Crawl(_) => "spider",
                    Work::Route(_) => "route",
                };
                let seconds = (self.deadline - self.began).as_secs_f64();
                let message = format!("the {who} gave no answer in {seconds} s");
                Ok(Some(Err(Fault::new(Cause::Deadline, message))))
            }
        }
    }

    fn look_after(&self, now: Instant, pause: Duration) -> Instant {
        (now + pause).min(self.deadline + LATENESS)
    }

    fn choose(&self) -> Choice {
        let alone = self.suspect || self.moves >= QUICK_MOVES;
        self.version.pool.choose(self.work.file(), alone)
    }

    async fn line(&self) -> Result<Arc<Line>> {
        if let Choice::Take(line) = self.choose() {
            return Ok(line);
        }
        let found = async {
            loop {
                let one_at_a_time = self.version.pool.growing.lock().await;
                match self.choose() {
                    Choice::Take(line) => return Ok(line),
                    Choice::Grow => return self.version.grow().await.map_err(Error::Unavailable),
                    Choice::Wait => drop(one_at_a_time),
                }
                sleep(LOOK_AGAIN).await;
            }
        };
        let found = timeout_at(self.deadline, Box::pin(found)).await;
        found.unwrap_or_else(|_| {
            Err(Error::Unavailable(format!(
                "no realtime worker came free in time; at most {MOST_EXTRA} are started in place of \
                 those that slow callbacks hold"
            )))
        })
    }

    async fn stay(
        &mut self,
        mut seat: Seat,
        ties: &Ties,
        mut timer: Pin<&mut Sleep>,
    ) -> Result<Stay> {
        loop {
            tokio::select! {
                biased;
                answer = &mut seat.answer => return match answer {
                    Ok(Ok(answer)) => Ok(Stay::Answered(answer)),
                    Ok(Err(death)) => self.survive(&seat, &death),
                    Err(_) => Err(lost("has ended")),
                },
                () = &mut timer => {}
            }
            let now = Instant::now();
            if now >= self.deadline + LATENESS {
                seat.line.missed_deadline();
                return Ok(Stay::Late);
            }
            let (task, time) = seat.line.obstacle(self.work.file()).unzip();
            let time = time.unwrap_or_default();
            let left = STUCK_AFTER.saturating_sub(time);
            if let Some(task) = task.filter(|_| left.is_zero())
                && !ties.asking.iter().any(|asking| asking.load(Relaxed))
                && self.should_leave(&seat, task, time)
            {
                if seat.recall() {
                    return Ok(Stay::Recalled);
                } else if time >= GRACE && task != Task::Unknown {
                    return Err(unrepeatable("is stuck in another call"));
                }
            }
            let pause = if left.is_zero() { STUCK_AFTER } else { left };
            timer.as_mut().reset(self.look_after(now, pause));
        }
    }

    /// Whether to leave a worker that has been stuck on `task` for `time`.
    fn should_leave(&self, seat: &Seat, task: Task, time: Duration) -> bool {
        let is_quick = self.moves < QUICK_MOVES;
        let is_trapped = match task {
            Task::Call(call) if call == seat.call => false,
            Task::Call(_) | Task::Loading(_) => is_quick || time >= GRACE,
            // What follows a call from worker to worker is its own doing.
            Task::Unknown => is_quick,
        };
        is_trapped && (time >= GRACE || !matches!(self.choose(), Choice::Wait))
    }

    fn survive(&mut self, seat: &Seat, death: &Death) -> Result<Stay> {
        let is_to_blame = match death.during {
            None => false,
            Some(Task::Call(call)) => call == seat.call,
            Some(Task::Unknown) => std::mem::replace(&mut self.suspect, true),
            Some(import) => import == Task::loading(self.work.file()),
        };
        if is_to_blame || self.version.launcher.is_closed() {
            Err(lost(&death.how))
        } else if seat.recall() {
            Ok(Stay::Recalled)
        } else {
            Err(unrepeatable(&death.how))
        }
    }
}

fn lost(how: &str) -> Error {
    Error::Unavailable(format!("the worker that had this call {how}"))
}

pub fn unrepeatable(how: &str) -> Error {
    lost(&format!(
        "{how}; the call was not run again, because it had sent a request other than GET, \
         or begun its reply"
    ))
}
