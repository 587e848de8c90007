//! YAML values in which every scalar is the text that was typed: `1.10` is not `1.1`.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

/// A YAML value, and its place in the source.
pub(crate) type Node = Spanned<Shape>;

/// What kind of value a [`Node`] is, and what it holds.
pub(crate) enum Shape {
    Null,
    Text(String),
    /// A number or a boolean. Its spelling is read from the source.
    Typed,
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

/// A node as it stands in the source.
pub(crate) struct Spelling<'s> {
    /// The node's own text, with any quotes.
    pub(crate) text: &'s str,
    /// All of the source that follows the node.
    pub(crate) after: &'s str,
}

/// Finds the text that `node` was read from. For an alias, that is the text at its anchor.
pub(crate) fn spelling<'s>(node: &Node, source: &'s str) -> Option<Spelling<'s>> {
    let span = node.defined.span();
    let from_node = source.get(span.byte_offset()? as usize..)?;
    let (text, after) = from_node.split_at_checked(span.byte_len()? as usize)?;
    Some(Spelling { text, after })
}

/// Converts a node to JSON in which every scalar but null is a string.
pub(crate) fn to_json(node: &Node, source: &str) -> Value {
    match &node.value {
        Shape::Null => Value::Null,
        Shape::Text(text) => text.as_str().into(),
        Shape::Typed => spelling(node, source).map(|spelling| spelling.text).into(),
        Shape::List(items) => items.iter().map(|item| to_json(item, source)).collect(),
        Shape::Map(entries) => entries
            .iter()
            .map(|(key, value)| (key_text(key, source), to_json(value, source)))
            .collect(),
    }
}

/// Returns a map's key as text. YAML also allows a list or a map there, which becomes its JSON.
pub(crate) fn key_text(key: &Node, source: &str) -> String {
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

/// Defines methods of [`Visitor`] that drop their value and return [`Shape::Typed`].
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
