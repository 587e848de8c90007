//! YAML values in which every scalar is the text that was typed: `1.10` is not `1.1`.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

pub(super) type Node = Spanned<Shape>;

pub(super) enum Shape {
    Null,
    Text(String),
    /// A number or a boolean, whose spelling is still in the source.
    Typed,
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

/// The part of `source` that `node` was read from, and all that follows it.
pub(super) fn split<'s>(node: &Node, source: &'s str) -> Option<(&'s str, &'s str)> {
    let span = node.defined.span();
    source.get(span.byte_offset()? as usize..)?.split_at_checked(span.byte_len()? as usize)
}

pub(super) fn to_json(node: &Node, source: &str) -> Value {
    match &node.value {
        Shape::Null => Value::Null,
        Shape::Text(text) => text.as_str().into(),
        Shape::Typed => split(node, source).map(|(typed, _)| typed).into(),
        Shape::List(items) => items.iter().map(|item| to_json(item, source)).collect(),
        Shape::Map(entries) => {
            entries.iter().map(|(key, node)| (key_of(key, source), to_json(node, source))).collect()
        }
    }
}

pub(super) fn key_of(key: &Node, source: &str) -> String {
    match to_json(key, source) {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(ShapeVisitor)
    }
}

struct ShapeVisitor;

macro_rules! typed {
    ($($visit:ident: $type:ty),*) => {$(
        fn $visit<E: Error>(self, _: $type) -> Result<Shape, E> {
            Ok(Shape::Typed)
        }
    )*};
}

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = Shape;

    typed!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);
    typed!(visit_i128: i128, visit_u128: u128);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a list or a map")
    }

    fn visit_unit<E: Error>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_none<E: Error>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Shape, E> {
        Ok(Shape::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Shape, A::Error> {
        let items = std::iter::from_fn(|| list.next_element().transpose());
        items.collect::<Result<_, _>>().map(Shape::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Shape, A::Error> {
        let entries = std::iter::from_fn(|| map.next_entry().transpose());
        entries.collect::<Result<_, _>>().map(Shape::Map)
    }
}
