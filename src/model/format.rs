//! The formats that items are written in.

use serde::Deserialize;
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Jsonl,
    Json,
    Csv,
    Xml,
    Html,
    #[cfg(feature = "parquet")]
    Parquet,
}

impl Format {
    /// For messages.
    pub const EXTENSIONS: &str = match cfg!(feature = "parquet") {
        true => ".jsonl, .json, .csv, .xml or .parquet",
        false => ".jsonl, .json, .csv or .xml",
    };

    /// The format that has this name or extension.
    pub fn named(name: &[u8]) -> Option<Format> {
        match &name.to_ascii_lowercase()[..] {
            b"jsonl" | b"jl" | b"ndjson" | b"jsonlines" => Some(Format::Jsonl),
            b"json" => Some(Format::Json),
            b"csv" => Some(Format::Csv),
            b"xml" => Some(Format::Xml),
            #[cfg(feature = "parquet")]
            b"parquet" => Some(Format::Parquet),
            _ => None,
        }
    }
}
