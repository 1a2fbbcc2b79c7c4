//! Netweir: a crawl service for Python spiders.
//!
//! The layers are `system`, `model`, `dom`, `learn`, `export`, `fetch`, `crawl`, `store`, `worker`,
//! `service`, `api`, `cli` and `python`. Each imports only from those before it.

mod api;
mod cli;
mod crawl;
mod dom;
mod export;
mod fetch;
mod learn;
mod model;
pub mod python;
mod service;
mod store;
mod system;
mod worker;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
