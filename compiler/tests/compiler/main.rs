//! The compiler, tested through the text form: `project` is the one way in.

mod cases;
mod closures;
mod determinism;
mod edits;
mod limits;
mod mandatory;
mod patterns;
mod programs;
mod project;
mod rules;
mod search;
mod soundness;
mod worlds;
