//! Netweir: a crawl service for Python spiders.
//!
//! The layers are `system`, `model`, `dom`, `learn`, `export`, `fetch`, `crawl`, `store`, `worker`,
//! `service`, `api`, `cli` and `python`. Each imports only from those before it.

pub mod api;
pub mod cli;
pub mod crawl;
pub mod dom;
pub mod export;
pub mod fetch;
pub mod learn;
pub mod model;
pub mod python;
pub mod service;
pub mod store;
pub mod system;
pub mod worker;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
