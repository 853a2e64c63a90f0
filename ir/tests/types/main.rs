//! The type algebra, against Julia's own answers and against its laws.

mod agreement;
mod laws;
mod limits;
mod oracle;
