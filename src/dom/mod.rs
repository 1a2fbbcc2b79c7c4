//! HTML and XML trees, and CSS and XPath queries over them. No I/O.
//!
//! A page is parsed into a flat arena that points into its text (`tree`). CSS and XPath both
//! compile to one plan (`xpath::plan`), which one evaluator runs. The tree is the browser's, and
//! the answers are parsel's. Nothing here recurses on the shape of a page.

mod attrs;
mod css;
mod elements;
mod entities;
mod error;
pub mod forms;
mod html;
mod markup;
mod memory;
mod pattern;
mod query;
mod scan;
mod serialize;
mod tags;
#[cfg(test)]
mod tests;
mod tree;
mod view;
mod walk;
mod xml;
mod xpath;

pub use elements::Elements;
pub use entities::replace_entities;
pub use error::QueryError;
#[cfg(fuzzing)]
pub use html::compare::check as compare_builders;
pub use markup::{Bookmark, Token, Tokens};
pub use pattern::Pattern;
pub use query::{Bindings, Hit, Query, Variable};
pub use tree::Document;
pub use view::{Node, Revision, View};
pub use walk::{Place, Selected};
