//! One family's values for many cgroups, in about three bytes each.

use bytes::{Buf, BufMut};

use super::text::Value;

/// A value is a byte with its kind and its length, and then that many bytes.
const COUNT: u8 = 0x10;
const REAL: u8 = 0x20;
const LENGTH: u8 = 0x0f;

#[derive(Debug, Default)]
pub struct Column(Vec<u8>);

impl Column {
    pub fn push(&mut self, value: Option<Value>) {
        let (kind, bits) = match value {
            None => (0, 0),
            Some(Value::Count(count)) => (COUNT, count),
            // A round number ends in zeros.
            Some(Value::Real(real)) => (REAL, real.to_bits().swap_bytes()),
        };
        let length = (u64::BITS - bits.leading_zeros()).div_ceil(8);
        self.0.push(kind | length as u8);
        self.0.put_uint_le(bits, length as usize);
    }

    pub fn values(&self) -> impl Iterator<Item = Option<Value>> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let head = rest.try_get_u8().ok()?;
            let bits = rest.try_get_uint_le((head & LENGTH).into()).ok()?;
            Some(match head & !LENGTH {
                COUNT => Some(Value::Count(bits)),
                REAL => Some(Value::Real(f64::from_bits(bits.swap_bytes()))),
                _ => None,
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_of_every_length_come_back_as_they_were() {
        let counts = (0..64).map(|shift| u64::MAX >> shift).chain([0]);
        let reals = [0.0, -0.0, 0.5, 0.1, -1e300, f64::INFINITY, f64::NAN];
        let values = (counts.map(Value::Count).chain(reals.map(Value::Real)))
            .flat_map(|value| [Some(value), None]);
        let mut column = Column::default();
        values.clone().for_each(|value| column.push(value));
        assert_eq!(
            format!("{:?}", Vec::from_iter(column.values())),
            format!("{:?}", Vec::from_iter(values))
        );
    }
}
