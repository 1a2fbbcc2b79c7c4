//! XPath 1.0 with parsel's extensions, and the evaluator that CSS shares.

mod axes;
mod eval;
mod functions;
mod joins;
mod lexer;
mod names;
pub mod number;
mod parse;
mod paths;
pub mod plan;

pub use axes::Indexes;
pub use eval::{Context, Evaluator, Value};
pub use parse::parse;
