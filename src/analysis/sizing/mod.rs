//! The rules that turn measurements into requests and limits, for every command that advises.

mod formulas;

pub use formulas::*;
