//! Items as Parquet. One row group is held in memory, as a column of values for each leaf.

use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::ByteArray;
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{Type, TypePtr};

use super::scan::{elements, members, unquoted};
use super::shape::Shape;
use super::table::Table;

/// About the memory that a row group's values take.
const GROUP_BYTES: usize = 8 << 20;

const IN_MEMORY: &str = "the schema is ours, and the file is in memory";

#[derive(Default)]
pub struct Columnar {
    /// For each of the table's columns.
    shapes: Vec<Shape>,
    file: Option<File>,
}

struct File {
    writer: SerializedFileWriter<Vec<u8>>,
    columns: Vec<Node>,
    group: Group,
}

struct Node {
    kind: Kind,
    /// The leaves at or below it.
    leaves: Range<usize>,
}

enum Kind {
    Flag,
    Whole,
    Double,
    Text,
    Json,
    List(Box<Node>),
    Record(Vec<(String, Node)>),
}

#[derive(Default)]
struct Group {
    leaves: Vec<Leaf>,
    bytes: usize,
}

/// It uses the one kind of values that its column has.
#[derive(Default)]
struct Leaf {
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
    flags: Vec<bool>,
    wholes: Vec<i64>,
    doubles: Vec<f64>,
    text: Vec<u8>,
    spans: Vec<Range<usize>>,
}

/// Where a value stands, in Parquet's levels.
#[derive(Clone, Copy, Default)]
struct Place {
    definition: i16,
    repetition: i16,
    /// The lists around it.
    lists: i16,
}

impl Columnar {
    pub fn survey(&mut self, table: &mut Table, item: &[u8]) {
        table.read_json(item, |column, value| {
            if column == self.shapes.len() {
                self.shapes.push(Shape::Null);
            }
            self.shapes[column].widen(value, 0);
        });
    }

    /// Takes items until a row group is full, and gives what that adds to the file.
    pub fn piece(&mut self, table: &mut Table, lines: &mut &[u8]) -> Vec<u8> {
        let file = self.file(table);
        let mut row = vec![None; file.columns.len()];
        while let Some(item) = super::next_line(lines) {
            table.read_json(item, |column, value| row[column] = Some(value));
            for (node, value) in file.columns.iter().zip(&mut row) {
                file.group.add(node, value.take(), Place::default());
            }
            if file.group.bytes >= GROUP_BYTES {
                file.write_group().expect(IN_MEMORY);
                break;
            }
        }
        std::mem::take(file.writer.inner_mut())
    }

    pub fn finish(&mut self, table: &Table) -> Vec<u8> {
        let file = self.file(table);
        file.write_group().expect(IN_MEMORY);
        file.writer.finish().expect(IN_MEMORY);
        file.writer.flush().expect(IN_MEMORY);
        std::mem::take(file.writer.inner_mut())
    }

    fn file(&mut self, table: &Table) -> &mut File {
        let open = || File::open(&table.headings(|name| name), &self.shapes).expect(IN_MEMORY);
        self.file.get_or_insert_with(open)
    }
}

impl File {
    fn open(names: &[String], shapes: &[Shape]) -> Result<File> {
        let mut group = Group::default();
        let columns = (names.iter().zip(shapes)).map(|(name, shape)| group.lay_out(name, shape));
        let (columns, fields): (Vec<_>, Vec<_>) = columns.collect::<Result<_>>()?;
        let schema = Type::group_type_builder("items").with_fields(fields);
        // The indexes of pages would be held until the file ends.
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(Default::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true);
        let (schema, properties) = (Arc::new(schema.build()?), Arc::new(properties.build()));
        Ok(File {
            writer: SerializedFileWriter::new(Vec::new(), schema, properties)?,
            columns,
            group,
        })
    }

    fn write_group(&mut self) -> Result<()> {
        if std::mem::take(&mut self.group.bytes) == 0 {
            return Ok(());
        }
        let mut group = self.writer.next_row_group()?;
        for leaf in self.group.leaves.iter_mut().map(std::mem::take) {
            let mut column = group.next_column()?.expect("each leaf has one");
            let (defined, repeated) = (Some(&leaf.definitions[..]), Some(&leaf.repetitions[..]));
            match column.untyped() {
                ColumnWriter::BoolColumnWriter(to) => {
                    to.write_batch(&leaf.flags, defined, repeated)
                }
                ColumnWriter::Int64ColumnWriter(to) => {
                    to.write_batch(&leaf.wholes, defined, repeated)
                }
                ColumnWriter::DoubleColumnWriter(to) => {
                    to.write_batch(&leaf.doubles, defined, repeated)
                }
                ColumnWriter::ByteArrayColumnWriter(to) => {
                    let text = leaf.text;
                    // Copies, since the file's statistics would keep a slice's whole buffer alive.
                    let copy = |span: Range<usize>| ByteArray::from(text[span].to_vec());
                    let values: Vec<_> = leaf.spans.into_iter().map(copy).collect();
                    drop(text);
                    to.write_batch(&values, defined, repeated)
                }
                _ => unreachable!("no column has another type"),
            }?;
            column.close()?;
        }
        group.close().map(drop)
    }
}

impl Group {
    /// Adds the leaves of a field, and gives its place in the schema. Any value may be null.
    fn lay_out(&mut self, name: &str, shape: &Shape) -> Result<(Node, TypePtr)> {
        let first = self.leaves.len();
        let group = |name, repetition, fields| {
            let builder = Type::group_type_builder(name).with_repetition(repetition);
            builder.with_fields(fields)
        };
        let mut leaf = |physical, logical| {
            self.leaves.push(Leaf::default());
            let builder = Type::primitive_type_builder(name, physical).with_logical_type(logical);
            builder.with_repetition(Repetition::OPTIONAL).build()
        };
        let (kind, field) = match shape {
            Shape::Flag => (Kind::Flag, leaf(Physical::BOOLEAN, None)),
            Shape::Whole { .. } => (Kind::Whole, leaf(Physical::INT64, None)),
            Shape::Double => (Kind::Double, leaf(Physical::DOUBLE, None)),
            Shape::Text | Shape::Null => (
                Kind::Text,
                leaf(Physical::BYTE_ARRAY, Some(LogicalType::String)),
            ),
            Shape::List(inner) => {
                let (node, element) = self.lay_out("element", inner)?;
                let repeated = group("list", Repetition::REPEATED, vec![element]).build()?;
                let list = group(name, Repetition::OPTIONAL, vec![repeated.into()]);
                let list = list.with_logical_type(Some(LogicalType::List));
                (Kind::List(node.into()), list.build())
            }
            // Parquet has no group without fields.
            Shape::Record(shapes) if !shapes.is_empty() => {
                let (mut nodes, mut fields) = (Vec::new(), Vec::new());
                for (name, shape) in shapes {
                    let (node, field) = self.lay_out(name, shape)?;
                    nodes.push((name.clone(), node));
                    fields.push(field);
                }
                (
                    Kind::Record(nodes),
                    group(name, Repetition::OPTIONAL, fields).build(),
                )
            }
            Shape::Record(_) | Shape::Json => (
                Kind::Json,
                leaf(Physical::BYTE_ARRAY, Some(LogicalType::Json)),
            ),
        };
        let leaves = first..self.leaves.len();
        Ok((Node { kind, leaves }, field?.into()))
    }

    fn add(&mut self, node: &Node, value: Option<&str>, mut place: Place) {
        let Some(value) = value.filter(|value| *value != "null") else {
            return self.mark(node, place);
        };
        place.definition += 1;
        let leaf = &mut self.leaves[node.leaves.start];
        match &node.kind {
            Kind::Flag => leaf.flags.push(value == "true"),
            Kind::Whole => leaf.wholes.push(value.parse().expect("it was surveyed")),
            Kind::Double => leaf.doubles.push(value.parse().expect("it was surveyed")),
            Kind::Text => self.bytes += leaf.add_text(&unquoted(value)),
            Kind::Json => self.bytes += leaf.add_text(value),
            Kind::List(inner) => {
                let mut within = Place {
                    definition: place.definition + 1,
                    lists: place.lists + 1,
                    ..place
                };
                for element in elements(value) {
                    self.add(inner, Some(element), within);
                    within.repetition = within.lists;
                }
                // An empty list still needs its mark.
                if within.repetition == within.lists {
                    return;
                }
            }
            Kind::Record(fields) => {
                let members: Vec<_> = members(value).collect();
                for (name, field) in fields {
                    let member = members.iter().find(|member| member.0 == **name);
                    self.add(field, member.map(|member| member.1), place);
                }
                return;
            }
        }
        self.mark(node, place);
    }

    /// Records, in each leaf of `node`, how far down its value is defined.
    fn mark(&mut self, node: &Node, place: Place) {
        for leaf in &mut self.leaves[node.leaves.clone()] {
            leaf.definitions.push(place.definition);
            leaf.repetitions.push(place.repetition);
            self.bytes += 2 * size_of::<i16>() + size_of::<i64>();
        }
    }
}

impl Leaf {
    /// Gives the memory that it takes.
    fn add_text(&mut self, text: &str) -> usize {
        let start = self.text.len();
        self.text.extend_from_slice(text.as_bytes());
        self.spans.push(start..self.text.len());
        text.len() + size_of::<ByteArray>()
    }
}
