//! Runs a crawl in this process: items to their files, the log to standard error.

use std::io;
use std::time::Duration;

use super::progress::Progress;
use crate::crawl::{Batch, Cause, Engine, Fault, Host, Outcome, Overrun, Plan, Reason, drive};
use crate::export::Writer;
use crate::model::{Stats, printable};

/// The error is that of an output, and the crawl stopped there.
pub fn run_to_files(
    host: &'static dyn Host,
    plan: Plan,
    mut writers: Vec<Writer>,
) -> io::Result<(Stats, Outcome)> {
    let progress = Progress::new(&plan.spider);
    drive(host, |engine| async move {
        let mut crawl = engine.crawl(plan);
        let stopper = crawl.stopper();
        let mut written = Ok(());
        loop {
            let mut batch = tokio::select! {
                batch = crawl.next() => batch,
                () = engine.interrupted() => {
                    stopper.stop(Reason::Interrupted);
                    continue;
                }
            };
            if let Err(cause) = progress.aside(|| write(&mut writers, &batch)) {
                stopper.stop(Reason::Cancelled);
                written = written.and(Err(cause));
            }
            if let (Err(cause), Some(outcome)) = (&written, &mut batch.outcome) {
                outcome.fault = Some(Fault::new(Cause::Spider, cause.to_string()));
            }
            progress.show(&batch);
            if let Some(outcome) = batch.outcome {
                leave_if_stuck(host, &engine, &outcome).await;
                return written.map(|()| (batch.stats, outcome));
            }
        }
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

/// Gives the batch to every output that has not failed, so that one's failure spoils no other.
fn write(writers: &mut Vec<Writer>, batch: &Batch) -> io::Result<()> {
    let mut written = Ok(());
    writers.retain_mut(|writer| {
        let result = writer
            .write(&batch.items)
            .and_then(|()| match &batch.outcome {
                Some(end) => {
                    let stopped = matches!(end.reason, Reason::Interrupted | Reason::Cancelled);
                    writer.finish(end.fault.is_none() && !stopped)
                }
                None => Ok(()),
            });
        result.map_err(|cause| written = Err(cause)).is_ok()
    });
    written
}
