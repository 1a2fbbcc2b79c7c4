//! The changes that a person makes to samples by pointing at a page.
//!
//! A page that is no sample yet is shown with what the others would read from it. A change to one
//! of those values makes it a sample.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::apply::{Item, Source};
use super::locate::Sheet;
use super::pick::{name_for, twin};
use super::sample::{Given, Mark, Sample};
use super::values::{DateOrder, Treatment, Type};
use super::{Lesson, text};
use crate::dom::Place;

type Record = Vec<(String, Given)>;

#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case", deny_unknown_fields)]
pub enum Edit {
    /// A new field, from the node of this number.
    Add {
        node: usize,
        link: bool,
    },
    /// The node is the field's value or, with `more`, a further one.
    Pick {
        field: String,
        record: usize,
        node: usize,
        link: bool,
        more: bool,
    },
    /// One of the field's values, as typed. With no text, the page lacks it.
    Write {
        field: String,
        record: usize,
        at: usize,
        text: String,
    },
    /// The node is in a second record, so the page is a list.
    Repeat {
        node: usize,
    },
    /// The page has one item after all.
    Single,
    Rename {
        field: String,
        to: String,
    },
    Retype {
        field: String,
        to: Type,
    },
    /// Says how to read the field's texts that read in two ways.
    Settle {
        field: String,
        decimal: Option<char>,
        date_order: Option<DateOrder>,
    },
    Remove {
        field: String,
    },
}

/// A field, with a cell for each of the sample's records.
#[derive(Serialize)]
pub struct Row {
    name: String,
    r#type: Type,
    decimal: Option<char>,
    date_order: Option<DateOrder>,
    cells: Vec<Cell>,
}

#[derive(Default, Serialize)]
struct Cell {
    values: Vec<String>,
    /// The numbers of the nodes that have them.
    nodes: Vec<usize>,
    /// It holds fields of its own, which only the file can change.
    is_nested: bool,
}

fn records(given: &Given) -> Vec<&Given> {
    match given {
        Given::Records(all) => all.iter().collect(),
        one => vec![one],
    }
}

fn records_mut(given: &mut Given) -> Vec<&mut Record> {
    match given {
        Given::Group(fields) => vec![fields],
        Given::Records(all) => all.iter_mut().flat_map(records_mut).collect(),
        _ => Vec::new(),
    }
}

fn everywhere(samples: &mut [Sample]) -> impl Iterator<Item = &mut Record> {
    samples.iter_mut().flat_map(|it| records_mut(&mut it.given))
}

fn marks_mut(given: &mut Given) -> Vec<&mut Mark> {
    match given {
        Given::One(mark) => vec![&mut **mark],
        Given::Many(marks) => marks.iter_mut().collect(),
        Given::Group(fields) => (fields.iter_mut().flat_map(|it| marks_mut(&mut it.1))).collect(),
        Given::Records(all) => all.iter_mut().flat_map(marks_mut).collect(),
    }
}

/// Those of the field's marks, in any sample, that point at something.
fn treatments<'s>(
    samples: &'s mut [Sample],
    field: &str,
) -> impl Iterator<Item = &'s mut Treatment> {
    let fields = everywhere(samples)
        .flatten()
        .filter(move |it| it.0 == field);
    let marks = fields.flat_map(|it| marks_mut(&mut it.1));
    (marks.filter(|mark| !mark.is_absent())).map(|mark| &mut mark.treatment)
}

fn is_nested(given: &Given) -> bool {
    matches!(given, Given::Group(_) | Given::Records(_))
}

/// Each field of the samples once, as the first that has a value gives it.
fn models<'s>(samples: impl IntoIterator<Item = &'s Sample>) -> Record {
    let mut models = Record::new();
    let all = samples.into_iter().flat_map(|it| records(&it.given));
    for (name, given) in all.flat_map(Given::fields) {
        match models.iter_mut().find(|it| it.0 == *name) {
            Some(model) if model.1.marks().is_empty() => model.1 = given.clone(),
            Some(_) => {}
            None => models.push((name.clone(), given.clone())),
        }
    }
    models
}

fn treatment_of(model: &Given) -> Treatment {
    let first = model.marks().first().map(|mark| mark.treatment.clone());
    first.filter(|_| !is_nested(model)).unwrap_or_default()
}

/// Samples that give each value as the page shows it, for [`adopt`].
pub fn untreated(samples: &[Sample]) -> Vec<Sample> {
    let mut samples = samples.to_vec();
    for mark in samples.iter_mut().flat_map(|it| marks_mut(&mut it.given)) {
        mark.treatment = Treatment::default();
    }
    samples
}

/// The sample that a page would be, if the item at `chosen` among its items were right.
pub fn adopt(samples: &[Sample], url: &str, items: &[Item], chosen: usize) -> Sample {
    let models = models(samples);
    let record = |item: &Item| {
        let field = |(name, model): &(String, Given)| {
            let mark = |value: &Value| {
                Some(Mark {
                    value: Some(value.as_str()?.to_owned()),
                    treatment: treatment_of(model),
                    ..Mark::default()
                })
            };
            let given = match item.values.get(name)? {
                Value::Array(all) => Given::Many(all.iter().take(2).filter_map(mark).collect()),
                one => Given::One(mark(one)?.into()),
            };
            (!given.marks().is_empty()).then(|| (name.clone(), given))
        };
        Given::Group(models.iter().filter_map(field).collect())
    };
    let type_of = |item: &Item| Some(item.values.get("_type")?.as_str()?.to_owned());
    let mut sample = Sample {
        url: url.into(),
        name: samples.first().and_then(|it| it.name.clone()),
        html: None,
        given: Given::Group(Vec::new()),
    };
    if let Some(item) = items.get(chosen).or(items.first()) {
        sample.name = type_of(item);
        let is_other = |it: &&Item| !std::ptr::eq(*it, item) && type_of(it) == sample.name;
        sample.given = match items.iter().find(is_other) {
            Some(other) => Given::Records(vec![record(item), record(other)]),
            None => record(item),
        };
    }
    sample
}

/// The fields of all the samples, with the values that `sample` has on its page.
pub fn rows(samples: &[Sample], sample: &Sample, page: Source) -> Vec<Row> {
    let sheet = Sheet::new(&Lesson { sample, page });
    let cell = |given: &Given| {
        let marks = given.marks();
        let shown = |mark: &&Mark| {
            let query = mark.query.as_ref().map(|it| it.source().to_owned());
            let read = || Some(text::of(sheet.place(mark)?));
            mark.value.clone().or_else(read).or(query)
        };
        let places = marks.iter().filter_map(|mark| sheet.place(mark));
        Cell {
            values: marks.iter().filter_map(shown).collect(),
            nodes: places.map(|it| it.range().start).collect(),
            is_nested: is_nested(given),
        }
    };
    let row = |(name, model): (String, Given)| {
        let own = records(&sample.given).into_iter().map(|it| it.field(&name));
        let lacking = || Cell {
            is_nested: is_nested(&model),
            ..Cell::default()
        };
        let cells = own.map(|it| it.map_or_else(lacking, cell)).collect();
        let treatment = treatment_of(&model);
        Row {
            name,
            r#type: treatment.sort,
            decimal: treatment.decimal,
            date_order: treatment.date_order,
            cells,
        }
    };
    models(samples).into_iter().map(row).collect()
}

/// Makes the change. `sample` is the page's own, which need not be among the `samples` yet.
pub fn apply(
    edit: Edit,
    samples: &mut Vec<Sample>,
    sample: &Sample,
    page: Source,
) -> Result<(), String> {
    let models = models(&*samples);
    match edit {
        Edit::Rename { field, to } => {
            let to = to.trim();
            if to.is_empty() {
                return Err("a field needs a name".into());
            } else if to != field && models.iter().any(|it| it.0 == to) {
                return Err(format!("there is already a field named {to:?}"));
            }
            for (name, _) in everywhere(samples).flatten().filter(|it| it.0 == field) {
                *name = to.into();
            }
        }
        Edit::Retype { field, to } => treatments(samples, &field).for_each(|it| it.sort = to),
        Edit::Settle {
            field,
            decimal,
            date_order,
        } => {
            if !matches!(decimal, None | Some('.' | ',')) {
                return Err("the decimal mark is a point or a comma".into());
            }
            for treatment in treatments(samples, &field) {
                (treatment.decimal, treatment.date_order) = (decimal, date_order);
            }
        }
        Edit::Remove { field } => {
            everywhere(samples).for_each(|record| record.retain(|it| it.0 != field))
        }
        edit => {
            let sheet = Sheet::new(&Lesson { sample, page });
            let mut changed = sample.clone();
            let listed = change(edit, &sheet, &models, &mut changed.given)?;
            match samples.iter().position(|it| it.url == sample.url) {
                Some(at) => samples[at] = changed,
                None => samples.push(changed),
            }
            let fields = everywhere(samples).flatten();
            for (_, given) in fields.filter(|it| Some(&it.0) == listed.as_ref()) {
                if !is_nested(given) {
                    *given = Given::Many(given.marks().into_iter().cloned().collect());
                }
            }
        }
    }
    samples.retain(|sample| !sample.given.marks().is_empty());
    Ok(())
}

/// Changes the page's own values. Gives the field that must now be a list in every sample.
fn change(
    edit: Edit,
    sheet: &Sheet,
    models: &Record,
    given: &mut Given,
) -> Result<Option<String>, String> {
    let model = |field: &str| match models.iter().find(|it| it.0 == field) {
        Some(model) if !is_nested(&model.1) => Ok(&model.1),
        _ => Err(format!("there is no field {field:?} to give a value")),
    };
    let (field, record, marks) = match edit {
        Edit::Add { node, link } => return add(sheet, node, link, models, given).map(|()| None),
        Edit::Repeat { node } => return repeat(sheet, node, given).map(|()| None),
        Edit::Pick {
            field,
            record,
            node,
            link,
            more,
        } => {
            let model = model(&field)?;
            let link = link || model.marks().iter().any(|mark| mark.is_link());
            let mut mark = sheet.mark(sheet.element(node)?, link)?;
            mark.treatment = treatment_of(model);
            let mut marks = marks_of(given, record, &field);
            marks.retain(|other| more && other.value != mark.value);
            marks.push(mark);
            (field, record, marks)
        }
        Edit::Write {
            field,
            record,
            at,
            text,
        } => {
            let mut marks = marks_of(given, record, &field);
            let (at, text) = (at.min(marks.len()), text::collapse(&text));
            let old = (at < marks.len()).then(|| marks.remove(at));
            // Part of the old value is still in the element that was clicked.
            let old = old.filter(|it| it.value.as_ref().is_some_and(|it| it.contains(&text)));
            let mark = Mark {
                query: old.and_then(|it| it.query),
                treatment: treatment_of(model(&field)?),
                value: Some(text).filter(|it| !it.is_empty()),
                ..Mark::default()
            };
            if mark.value.is_some() {
                marks.insert(at, mark);
            }
            (field, record, marks)
        }
        _ => {
            *given = records(given)
                .first()
                .map_or(given.clone(), |it| (*it).clone());
            return Ok(None);
        }
    };
    let is_list = marks.len() > 1 || matches!(model(&field)?, Given::Many(_));
    let value = match is_list {
        true => Given::Many(marks),
        false => Given::One(marks.into_iter().next().unwrap_or_default().into()),
    };
    let record = records_mut(given).into_iter().nth(record);
    let record = record.ok_or("the sample has no such record")?;
    match record.iter_mut().find(|it| it.0 == field) {
        Some(own) => own.1 = value,
        None => record.push((field.clone(), value)),
    }
    Ok(is_list.then_some(field))
}

fn marks_of(given: &Given, record: usize, field: &str) -> Vec<Mark> {
    let own = records(given).get(record).and_then(|it| it.field(field));
    own.into_iter().flat_map(Given::marks).cloned().collect()
}

/// In a list, the field goes to the record that was clicked, and its twins to the others.
fn add(
    sheet: &Sheet,
    node: usize,
    link: bool,
    models: &Record,
    given: &mut Given,
) -> Result<(), String> {
    let clicked = sheet.element(node)?;
    let mark = sheet.mark(clicked, link)?;
    let wanted = name_for(clicked, &mark);
    let numbered = (2..).map(|number: u32| format!("{wanted}_{number}"));
    let mut names = std::iter::once(wanted.clone()).chain(numbered);
    let name = names.find(|name| !models.iter().any(|it| it.0 == *name));
    let name = name.unwrap_or_default();

    // Where each record has the first field that they do not share.
    let anchors = models.iter().find_map(|(field, _)| {
        let places = records(given).into_iter();
        let places = places.map(|it| sheet.first_place(it.field(field)?));
        let places = places.collect::<Option<Vec<_>>>()?;
        (places.len() > 1 && places[0] != places[1]).then_some(places)
    });
    let anchors = anchors.unwrap_or_default();
    let nearest = anchors.iter().copied().min_by_key(|it| {
        let (start, own) = (it.range().start, clicked.range().start);
        let around = it.shared_with(clicked).range().len();
        (around, start > own, start.abs_diff(own))
    });
    for (at, record) in records_mut(given).into_iter().enumerate() {
        let own = match nearest.zip(anchors.get(at).copied()) {
            Some((from, to)) if from != to => {
                twin(clicked, from, to).and_then(|it| sheet.mark(it, link).ok())
            }
            pair => (pair.is_some() || at == 0).then(|| mark.clone()),
        };
        record.extend(own.map(|mark| (name.clone(), Given::One(mark.into()))));
    }
    Ok(())
}

fn repeat(sheet: &Sheet, node: usize, given: &mut Given) -> Result<(), String> {
    let clicked = sheet.element(node)?;
    let first = records(given).first().map(|it| (*it).clone());
    let first = first.ok_or("click a value of the first record first")?;
    let places = first.marks().into_iter().filter_map(|it| sheet.place(it));
    let likeness = |it: &Place| {
        let around = it.shared_with(clicked).range().len();
        (text::sign(*it) != text::sign(clicked), around)
    };
    let from = places.min_by_key(likeness);
    let from = from.ok_or("click a value of the first record first")?;
    let other = |mark: &Mark| {
        let place = twin(sheet.place(mark)?, from, clicked)?;
        Some(Mark {
            treatment: mark.treatment.clone(),
            ..sheet.mark(place, mark.is_link()).ok()?
        })
    };
    let field = |(name, given): &(String, Given)| {
        let given = match given {
            Given::One(mark) => Given::One(other(mark)?.into()),
            Given::Many(marks) => Given::Many(marks.iter().filter_map(other).collect()),
            _ => return None,
        };
        Some((name.clone(), given))
    };
    let second = Given::Group(first.fields().iter().filter_map(field).collect());
    // A value that both have stands outside the records, or was clicked in the first once more.
    let own = |record: &Given| -> Vec<usize> {
        let places = record.marks().into_iter().filter_map(|it| sheet.place(it));
        places.map(|it| it.range().start).collect()
    };
    let taken = own(&first);
    if own(&second).iter().all(|place| taken.contains(place)) {
        return Err("that is not in a second record; click one that is like the first".into());
    }
    *given = Given::Records(vec![first, second]);
    Ok(())
}
