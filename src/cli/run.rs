//! Runs a crawl in this process: items to their files, the log to standard error.

use std::io::{self, Write};
use std::time::Duration;

use futures_util::future::OptionFuture;

use super::Outputs;
use super::progress::Progress;
use crate::crawl::{
    Batch, Cause, Engine, Fault, Host, Mode, Outcome, Overrun, Plan, Reason, drive,
};
use crate::export::Writer;
use crate::model::{Stats, printable};

/// The error is that of an output, a feed or the checkpoint, and the crawl stopped there.
pub fn run_to_files(
    host: &'static dyn Host,
    mut plan: Plan,
    outputs: Outputs,
) -> io::Result<(Stats, Outcome)> {
    let (mut writers, mut feeds) = (outputs.writers, outputs.feeds);
    let checkpoint = outputs.checkpoint;
    let progress = Progress::new(&plan.spider);
    drive(host, |engine| async move {
        let mut journal = None;
        if let Some(checkpoint) = checkpoint {
            let (opened, committed) = checkpoint.open().await?;
            let again = |lines: &[u8]| {
                feeds.iter_mut().try_for_each(|to| to.write(lines))?;
                writers.iter_mut().try_for_each(|to| to.write(lines))
            };
            opened.each_page(again).await?;
            (journal, plan.mode) = (Some(opened), Mode::Journalled(committed));
        }
        let on_error = journal
            .as_ref()
            .map_or(Reason::Cancelled, |_| Reason::Suspended);
        let mut crawl = engine.crawl(plan);
        let stopper = crawl.stopper();
        let mut written = Ok(());
        let (mut batch, mut outcome) = loop {
            let mut batch = crawl.next_or_interrupted().await;
            if let Some(open) = &mut journal {
                let kept = match batch.reread.clone() {
                    Some(numbers) => {
                        (open.ledgers(numbers).await).map(|some| stopper.give_ledgers(some))
                    }
                    None => open.commit(&batch).await,
                };
                if let Err(cause) = kept {
                    // What the journal lacks is made again by a resume, so it goes nowhere now.
                    stopper.stop(on_error.clone());
                    (journal, written) = (None, written.and(Err(cause)));
                    writers.clear();
                } else if batch.reread.is_some() {
                    continue;
                }
            }
            let spooled = feeds.iter_mut().try_for_each(|to| to.write(&batch.items));
            if let Err(cause) = progress.aside(|| write(&mut writers, &batch)).and(spooled) {
                stopper.stop(on_error.clone());
                written = written.and(Err(cause));
            }
            match batch.outcome.take() {
                Some(outcome) => break (batch, outcome),
                None => progress.show(&batch),
            }
        };
        let mut delivered = None;
        if let Some(feeds) = feeds {
            let succeeded = written.is_ok() && has_succeeded(&outcome);
            // A checkpoint is cleared after a crawl that failed for good.
            let can_resume = journal.is_some() && (succeeded || !outcome.reason.is_judged());
            let kept = can_resume || (written.is_ok() && !writers.is_empty());
            let finish = tokio::task::spawn_blocking(move || feeds.finish(succeeded, kept));
            match finish.await.map_err(io::Error::other).flatten() {
                Ok(said) => delivered = Some(said),
                Err(cause) => written = Err(cause),
            }
        }
        let ending = written.as_ref().map_or(&on_error, |()| &outcome.reason);
        let closed = OptionFuture::from(journal.map(|open| open.close(ending))).await;
        let way_on = closed.unwrap_or(Ok(None)).unwrap_or_else(|cause| {
            written = Err(cause);
            None
        });
        if let Err(cause) = &written {
            outcome.fault = Some(Fault::new(Cause::Spider, cause.to_string()));
        } else if outcome.reason == Reason::Suspended {
            outcome.reason = Reason::Interrupted;
        }
        batch.outcome = Some(outcome.clone());
        progress.show(&batch);
        for note in delivered.iter().chain(&way_on) {
            let _ = writeln!(io::stderr(), "netweir: {}", printable(note));
        }
        leave_if_stuck(host, &engine, &outcome).await;
        written.map(|()| (batch.stats, outcome))
    })?
}

/// Returning needs the main thread, which a callback may never give back.
async fn leave_if_stuck(host: &dyn Host, engine: &Engine, outcome: &Outcome) {
    if tokio::time::timeout(Duration::from_secs(5), engine.responsive())
        .await
        .is_err()
    {
        if host.is_guest() {
            return host.break_in(Overrun::Time);
        }
        let fault = outcome
            .fault
            .as_ref()
            .map(|fault| printable(&fault.message));
        eprintln!(
            "netweir: {}",
            fault
                .as_deref()
                .unwrap_or("a callback was still running, and was cut off")
        );
        let status = if outcome.reason == Reason::Interrupted {
            130
        } else {
            i32::from(fault.is_some())
        };
        // SAFETY: it only ends the process. Exit handlers would wait for the interpreter.
        unsafe { libc::_exit(status) }
    }
}

fn has_succeeded(outcome: &Outcome) -> bool {
    outcome.fault.is_none() && outcome.reason.is_judged()
}

/// Gives the batch to every output that has not failed, so that one's failure spoils no other.
fn write(writers: &mut Vec<Writer>, batch: &Batch) -> io::Result<()> {
    let mut written = Ok(());
    writers.retain_mut(|writer| {
        let result = writer
            .write(&batch.items)
            .and_then(|()| match &batch.outcome {
                Some(end) => writer.finish(has_succeeded(end)),
                None => Ok(()),
            });
        result.map_err(|cause| written = Err(cause)).is_ok()
    });
    written
}
