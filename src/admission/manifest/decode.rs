//! Deserializing from a [`Node`], so that an error carries the line of the value at fault.

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Unexpected, Visitor};

use super::node::{Error, Node, Value};

impl Node {
    pub(super) fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(self)
    }

    pub(super) fn decode_at<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>, Error> {
        self.at(path).map(Node::decode).transpose()
    }

    fn locate<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        result.map_err(|error| Error {
            line: error.line.or(Some(self.line)),
            ..error
        })
    }

    fn unexpected<T>(&self, wanted: &dyn de::Expected) -> Result<T, Error> {
        let found = match &*self.value {
            Value::Null => Unexpected::Other("nothing"),
            Value::Plain(text) | Value::Quoted(text) => Unexpected::Str(text),
            Value::List(_) => Unexpected::Seq,
            Value::Map(_) => Unexpected::Map,
        };
        self.locate(Err(de::Error::invalid_type(found, wanted)))
    }

    fn visit_entries<'de, V: Visitor<'de>>(
        &self,
        keep_nulls: bool,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Value::Map(_) = *self.value else {
            return self.unexpected(&"keys with values");
        };
        let entries = self
            .entries()
            .filter(|(_, node)| keep_nulls || !node.is_null());
        self.locate(visitor.visit_map(MapDeserializer::new(entries)))
    }
}

impl de::Error for Error {
    fn custom<T: std::fmt::Display>(message: T) -> Self {
        Self {
            line: None,
            message: message.to_string(),
        }
    }

    fn invalid_type(found: Unexpected, wanted: &dyn de::Expected) -> Self {
        let found = match found {
            Unexpected::Seq => "a list".into(),
            Unexpected::Map => "keys with values".into(),
            Unexpected::Str(text) => format!("{:?}", text.chars().take(60).collect::<String>()),
            other => other.to_string(),
        };
        Self::custom(format!("expected {wanted}, but found {found}"))
    }
}

/// An integer as kubectl's YAML 1.1 reads it: `1_000`, `0x10`, and `010` for eight.
fn integer(text: &str) -> Option<i64> {
    let digits = text
        .starts_with(|c: char| c != '_')
        .then(|| text.replace('_', ""))?;
    let prefixes = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)];
    let prefixed = prefixes
        .iter()
        .find_map(|(prefix, radix)| i64::from_str_radix(digits.strip_prefix(prefix)?, *radix).ok());
    prefixed.or_else(|| digits.parse().ok())
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.locate(match &*self.value {
            Value::Null => visitor.visit_unit(),
            Value::Quoted(text) => visitor.visit_str(text),
            Value::Plain(text) => match (integer(text), text.parse::<f64>()) {
                (Some(number), _) => visitor.visit_i64(number),
                (None, Ok(number)) if number.abs() < 1e21 => visitor.visit_f64(number),
                _ => visitor.visit_str(text),
            },
            Value::List(items) => visitor.visit_seq(SeqDeserializer::new(items.iter())),
            Value::Map(_) => self.visit_entries(true, visitor),
        })
    }

    /// A field with no value is as good as absent.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.visit_entries(false, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.visit_entries(true, visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Value::List(_) = *self.value else {
            return self.unexpected(&"a list");
        };
        self.deserialize_any(visitor)
    }

    /// An unquoted number is fine as a name.
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.text().map_or_else(
            || self.unexpected(&"text"),
            |text| self.locate(visitor.visit_str(text)),
        )
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let whole = |text: &str| integer(text).or_else(|| text.strip_suffix(".0")?.parse().ok());
        match self.text().and_then(whole) {
            Some(number) => self.locate(visitor.visit_i64(number)),
            None => self.unexpected(&"a whole number"),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i128 u8 u16 u32 u64 u128 f32 f64 char str bytes byte_buf
        unit unit_struct newtype_struct tuple tuple_struct enum identifier
    }
}

impl IntoDeserializer<'_, Error> for &Node {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
