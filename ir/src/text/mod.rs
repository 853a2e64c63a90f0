//! The text form, which docs/ir.md describes.

mod attributes;
mod lexer;
mod print;
mod report;

pub use print::{Listing, print_module};
pub use report::{TextError, render_error};
