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
mod locale;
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

/// Learning again for every one of many samples would be quadratic.
const JOINED_ONE_BY_ONE: usize = 4;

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
    match group(&sheets, JOINED_ONE_BY_ONE)? {
        Some(layouts) => Ok(layouts),
        None => Ok(group(&sheets, usize::MAX)?.expect("no learning was put off")),
    }
}

/// A layout is learned again for each sample that joins it, until it has `eager` of them. Later
/// ones are taken on their looks and learned together; `None` says that this failed.
fn group(sheets: &[Sheet], eager: usize) -> Result<Option<Vec<Layout>>, Unlearnable> {
    let mut groups: Vec<(Vec<&Sheet>, Layout)> = Vec::new();
    for (sample, sheet) in sheets.iter().enumerate() {
        let own = layout_of(&[sheet]).map_err(|why| Unlearnable { sample, why })?;
        let joined = groups.iter_mut().find_map(|(members, layout)| {
            let is_alike =
                layout.is_akin(&own) && (layout.fits(sheet.source) || own.fits(members[0].source));
            if !is_alike && members.len() > eager && layout.is_akin(&own) {
                // It might fit what the later ones teach.
                return Some(false);
            }
            if is_alike && members.len() < eager {
                *layout = layout_of(&[&members[..], &[sheet]].concat()).ok()?;
            }
            members.extend(is_alike.then_some(sheet));
            is_alike.then_some(true)
        });
        match joined {
            Some(true) => {}
            Some(false) => return Ok(None),
            None => groups.push((vec![sheet], own)),
        }
    }
    let finished = |(members, layout): (Vec<&Sheet>, Layout)| match members.len() > eager {
        true => layout_of(&members).ok(),
        false => Some(layout),
    };
    Ok(groups.into_iter().map(finished).collect())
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
