//! What Netweir needs of Linux, beyond what a library gives.

mod memory;
mod processes;

pub use memory::SharedWords;
pub use processes::{children, kill_descendants};
