//! XPath 1.0 with parsel's extensions, and the evaluator that CSS shares.

mod axes;
mod eval;
mod functions;
mod joins;
mod keys;
mod lexer;
mod names;
pub mod number;
mod parse;
mod paths;
pub mod plan;
mod shared;

pub use axes::Indexes;
pub use eval::{Context, Evaluator, Value};
pub use keys::Keys;
pub use parse::parse;
