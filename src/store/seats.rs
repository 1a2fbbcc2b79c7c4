//! The places for a running job's further workers, and the letters of those on other nodes.
//!
//! None of it is part of the job's record: whatever is lost here is only fetched again. Letters are
//! for PostgreSQL alone, and cost one statement to send and one to read.

use sqlx::Row;

use super::nodes::{self, is_live};
use super::{Lease, NodeId, Order, Result, Store, Taker, aside, runs};
use crate::crawl::Letter;

/// Whether the seat is of the attempt that its job is in.
macro_rules! is_current {
    () => {
        "EXISTS (SELECT 1 FROM jobs own
            WHERE own.seq = seats.job AND own.epoch = seats.epoch AND own.state = 'running')"
    };
}

pub(super) use is_current;

pub type SeatId = i64;

/// A seat that nobody has taken.
pub struct Vacancy {
    pub seat: SeatId,
    pub number: i64,
    pub lease: Lease,
    pub source: String,
}

#[derive(Clone, Copy)]
pub enum Way {
    ToHand,
    ToLead,
}

/// What waits to be read at one end of a seat.
pub struct Collected {
    pub holder: Option<NodeId>,
    /// The attempt is over, or the holder has gone, so no more will come.
    pub is_last: bool,
    pub letters: Vec<Letter>,
    /// The number of the last that has been read.
    pub number: i64,
}

/// The seat's holder, whether more may come, and any letter's number and data.
type Mailbox = (Option<NodeId>, i64, Option<i64>, Option<Vec<u8>>);

impl Way {
    pub fn back(self) -> Way {
        match self {
            Way::ToHand => Way::ToLead,
            Way::ToLead => Way::ToHand,
        }
    }

    /// The name of the news that a letter has come. No job can have it as its id.
    pub fn bell(self, seat: SeatId) -> String {
        format!("seat {seat} {}", self as i64)
    }
}

impl Vacancy {
    /// For finding the job's egg, which may have been replaced since even a first attempt began.
    pub fn later_lease(&self) -> Lease {
        Lease {
            epoch: self.lease.epoch + 1,
            ..self.lease
        }
    }
}

impl Store {
    pub async fn open_seat(&self, seat: &Vacancy) -> Result<()> {
        let mut tx = self.begin(0).await?;
        sqlx::query(
            "INSERT INTO seats (id, job, epoch, number, source)
             SELECT $1, seq, epoch, $4, $5 FROM jobs WHERE seq = $2 AND epoch = $3
             ON CONFLICT DO NOTHING",
        )
        .bind(seat.seat)
        .bind(seat.lease.job)
        .bind(seat.lease.epoch)
        .bind(seat.number)
        .bind(&seat.source)
        .execute(&mut *tx)
        .await?;
        Ok(tx.commit().await?)
    }

    pub async fn close_seat(&self, seat: SeatId) -> Result<()> {
        let mut tx = self.begin(0).await?;
        let close = sqlx::query("DELETE FROM seats WHERE id = $1").bind(seat);
        close.execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    /// Those of the jobs with the fewest workers first. It deletes the seats of ended attempts.
    pub async fn vacancies(&self) -> Result<Vec<Vacancy>> {
        let all = sqlx::query_as(concat!(
            "SELECT id, number, job, epoch, source, CASE WHEN ",
            is_current!(),
            " THEN 1 ELSE 0 END FROM seats WHERE holder IS NULL OR NOT ",
            is_current!(),
            " ORDER BY number, job"
        ));
        let mut vacancies = Vec::new();
        for row in all.fetch_all(&self.readers).await? {
            let (seat, number, job, epoch, source, is_current): (_, _, _, _, _, i64) = row;
            if is_current == 0 {
                self.close_seat(seat).await?;
                continue;
            }
            vacancies.push(Vacancy {
                seat,
                number,
                lease: Lease { job, epoch },
                source,
            });
        }
        Ok(vacancies)
    }

    /// The job's id, and what it runs.
    pub async fn order_of(&self, lease: Lease) -> Result<Option<(String, Order)>> {
        let query = sqlx::query(
            "SELECT id, project, spider, CAST(priority AS DOUBLE PRECISION) AS priority, private
             FROM jobs JOIN inputs ON job = seq WHERE seq = $1",
        );
        let row = query.bind(lease.job).fetch_optional(&self.readers).await?;
        (row.map(|row| Ok((row.try_get("id")?, Order::read(&row)?)))).transpose()
    }

    /// Whether the node should leave a seat of this job to one that has less to do.
    pub async fn gives_way(&self, taker: &Taker, order: &Order) -> Result<bool> {
        if !(taker.is_polite && self.is_shared()) {
            return Ok(false);
        }
        let mut db = self.readers.acquire().await?;
        nodes::has_idler(&mut db, taker.node, &order.project, &order.spider).await
    }

    /// False if another node has it. Safe to repeat.
    pub async fn take_seat(&self, seat: SeatId, taker: &Taker) -> Result<bool> {
        let mut tx = self.begin(0).await?;
        let take = sqlx::query(
            "UPDATE seats SET holder = $2, node = $3 WHERE id = $1 AND COALESCE(holder, $2) = $2",
        );
        let take = take.bind(seat).bind(taker.node).bind(&taker.name);
        let is_ours = take.execute(&mut *tx).await?.rows_affected() > 0;
        tx.commit().await?;
        Ok(is_ours)
    }

    /// Stores the letters under their number, and rings for them. Safe to repeat.
    pub async fn post(
        &self,
        seat: SeatId,
        way: Way,
        number: i64,
        letters: &[Letter],
    ) -> Result<()> {
        let plain = rmp_serde::to_vec(letters).expect("letters are plain data");
        let data = aside(plain.len(), move || runs::compress(&plain)).await;
        sqlx::query(
            "WITH sent AS (
                INSERT INTO letters (seat, way, number, data)
                SELECT id, $2, $3, $4 FROM seats WHERE id = $1 FOR KEY SHARE ON CONFLICT DO NOTHING)
             SELECT 1 FROM pg_notify('netweir', $5)",
        )
        .bind(seat)
        .bind(way as i64)
        .bind(number)
        .bind(data)
        .bind(serde_json::json!([0, {"Job": way.bell(seat)}]).to_string())
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// The letters after `number`, which with those before it is deleted. `None` if the seat has gone.
    pub async fn collect(&self, seat: SeatId, way: Way, number: i64) -> Result<Option<Collected>> {
        let query = sqlx::query_as(concat!(
            "WITH spent AS (DELETE FROM letters WHERE seat = $1 AND way = $2 AND number <= $3)
             SELECT holder, CASE WHEN ",
            is_current!(),
            " AND (holder IS NULL OR ",
            is_live!("holder"),
            ") THEN 1 ELSE 0 END, letters.number, data
             FROM seats LEFT JOIN letters ON seat = id AND way = $2 AND letters.number > $3
             WHERE id = $1 ORDER BY letters.number"
        ));
        let query = query.bind(seat).bind(way as i64).bind(number);
        let rows: Vec<Mailbox> = query.fetch_all(&self.writer).await?;
        let Some(&(holder, goes_on, ..)) = rows.first() else {
            return Ok(None);
        };
        let mut collected = Collected {
            holder,
            is_last: goes_on == 0,
            letters: Vec::new(),
            number,
        };
        for (number, data) in rows.into_iter().filter_map(|row| row.2.zip(row.3)) {
            let plain = aside(data.len(), move || runs::expand(&data)).await?;
            let Ok(letters) = rmp_serde::from_slice::<Vec<Letter>>(&plain) else {
                return Ok(None);
            };
            collected.letters.extend(letters);
            collected.number = number;
        }
        Ok(Some(collected))
    }
}
