//! The engine.

mod batch;
mod plan;

pub use batch::{Batch, Cause, Fault, Outcome, Reason, Unfollowed};
pub use plan::{Committed, Mode, Plan, Probe};
