//! Turns samples, each a page and the values on it, into selectors for a site's other pages. No I/O.
//!
//! `locate` finds where a value stands, `propose` lists the queries that lead there, and `choose`
//! and `records` keep those most likely to hold elsewhere. The result is a `Layout`, plain data
//! that `apply` runs on a page, once `kind` agrees that the page is like the sample's.

mod apply;
mod case;
mod choose;
mod cut;
mod date;
pub mod draft;
mod finder;
mod kind;
mod labels;
mod layout;
mod locate;
mod names;
pub mod naming;
mod pick;
mod propose;
mod records;
mod row;
mod sample;
pub mod script;
pub mod teach;
mod text;
mod values;

pub use apply::{Item, Source, extract};
pub use layout::Layout;
pub use sample::{Given, Mark, Sample};

use choose::Example;
use kind::Kind;
use locate::Sheet;

/// A sample and its page.
pub struct Lesson<'a> {
    pub sample: &'a Sample,
    pub page: Source<'a>,
}

/// Why a sample, by its place among those given, teaches nothing.
#[derive(Debug)]
pub struct Unlearnable {
    pub sample: usize,
    pub why: String,
}

/// Samples of one layout refine each other's selectors. Any other gets a layout of its own.
pub fn learn(lessons: &[Lesson]) -> Result<Vec<Layout>, Unlearnable> {
    let sheets: Vec<_> = lessons.iter().map(Sheet::new).collect();
    let mut groups: Vec<(Vec<&Sheet>, Layout)> = Vec::new();
    for (sample, sheet) in sheets.iter().enumerate() {
        let own = layout_of(&[sheet]).map_err(|why| Unlearnable { sample, why })?;
        let joined = groups.iter_mut().find_map(|(members, layout)| {
            let is_alike =
                layout.is_akin(&own) && (layout.fits(sheet.source) || own.fits(members[0].source));
            let all = [&members[..], &[sheet]].concat();
            *layout = is_alike.then(|| layout_of(&all))?.ok()?;
            *members = all;
            Some(())
        });
        if joined.is_none() {
            groups.push((vec![sheet], own));
        }
    }
    Ok(groups.into_iter().map(|group| group.1).collect())
}

fn layout_of(sheets: &[&Sheet]) -> Result<Layout, String> {
    let examples: Vec<_> = sheets.iter().map(|sheet| Example::whole(sheet)).collect();
    let item = choose::part("", &examples, &[], &mut Vec::new())?;
    if !item.finds_anything() {
        return Err("it has no value to learn from".into());
    }
    let layout = Layout {
        samples: sheets.iter().map(|sheet| sheet.sample.key()).collect(),
        name: sheets[0].sample.name.clone(),
        kind: Kind::of(&item, sheets),
        item,
    };
    match sheets.len() == 1 || sheets.iter().all(|sheet| layout.fits(sheet.source)) {
        true => Ok(layout),
        false => Err("the samples are of different kinds".into()),
    }
}
