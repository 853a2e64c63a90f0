//! The interpreter: its primitives against a real Julia, and whole programs in the text form.

mod agreement;
#[path = "../types/oracle.rs"]
#[expect(dead_code, reason = "the tests of the type algebra use the rest")]
mod oracle;
mod programs;
#[path = "../text/world.rs"]
#[expect(dead_code, reason = "the tests of the text form use the rest")]
mod world;
