//! The engine.

mod batch;
mod plan;
pub mod robots_txt;

pub use batch::{Batch, Cause, Fault, Outcome, Reason, Unfollowed};
pub use plan::{Committed, Mode, Plan, Probe};
