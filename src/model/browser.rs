//! How a page is to be rendered.

use serde::{Deserialize, Serialize};

/// A `netweir.Browser`. Journals store it, so new fields go last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Browser {
    /// `browser=False`, which overrides the settings.
    #[serde(rename = "_off")]
    pub is_off: bool,
    pub wait_for: Option<String>,
    pub actions: Vec<Action>,
    pub script: Option<String>,
    pub run_at: RunAt,
    pub viewport: Option<(u32, u32)>,
    pub load_images: bool,
    /// Patterns for the URLs to render. `deny` wins.
    pub allow: Vec<String>,
    pub deny: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RunAt {
    DocumentStart,
    #[default]
    DocumentEnd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Action {
    #[serde(rename = "type")]
    pub verb: Verb,
    #[serde(default)]
    pub selector: Option<String>,
    /// The text to set, or the script to run.
    #[serde(default)]
    pub value: Option<String>,
    /// Milliseconds to wait.
    #[serde(default)]
    pub timeout: Option<u32>,
    /// How far down to scroll.
    #[serde(default)]
    pub percent: Option<f64>,
    /// It applies to every match, of which there may be none. Otherwise the first is needed.
    #[serde(default)]
    pub each: bool,
    #[serde(default)]
    pub accept: Vec<String>,
    #[serde(default)]
    pub reject: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Click,
    Set,
    Scroll,
    Wait,
    WaitFor,
    Script,
}

impl Browser {
    /// Reads what `browser=` takes: true, false, or the options.
    pub fn read(value: &serde_json::Value) -> Result<Browser, String> {
        match value {
            serde_json::Value::Bool(is_on) => Ok(Browser {
                is_off: !is_on,
                ..Browser::default()
            }),
            serde_json::Value::Object(_) => {
                Browser::deserialize(value).map_err(|cause| format!("is wrong: {cause}"))
            }
            _ => Err(format!(
                "must be true, false or a netweir.Browser(...), not {value}"
            )),
        }
    }
}
