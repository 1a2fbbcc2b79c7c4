//! Knows whether any reader may hold items that a job no longer has.
//!
//! A reader who comes back with an offset says nothing of which items it counted. So the first time
//! that items which may yet be replaced are given out, their edition is noted.

use super::{Feed, Result, State, Store};

/// Whether a reading of this job is to be noted. Only an attempt that starts over has items and no
/// `progress`.
pub(super) fn wants_note(feed: Feed, state: State, progress: i64, read: Option<i64>) -> bool {
    matches!(feed, Feed::Items) && progress == 0 && state != State::Finished && read.is_none()
}

impl Store {
    /// Comes before the items go out.
    pub(super) async fn note_reading(&self, job: i64, edition: i64) -> Result<()> {
        let mut tx = self.begin(0).await?;
        let note = "UPDATE jobs SET read_epoch = $2 WHERE seq = $1 AND read_epoch IS NULL";
        sqlx::query(note)
            .bind(job)
            .bind(edition)
            .execute(&mut *tx)
            .await?;
        Ok(tx.commit().await?)
    }

    /// Whether items of an edition before this one have been given out.
    pub async fn was_read_before(&self, id: &str, edition: i64) -> Result<bool> {
        if edition == 1 {
            return Ok(false);
        }
        let query = sqlx::query("SELECT seq FROM jobs WHERE id = $1 AND read_epoch < $2");
        let found = query.bind(id).bind(edition).fetch_optional(&self.readers);
        Ok(found.await?.is_some())
    }
}
