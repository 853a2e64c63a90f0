//! Tests of the real binary against real databases and clients. They share one test binary, which is slow to link.

mod cache;
mod command_line;
mod database;
mod edits;
mod explanations;
mod housekeeping;
mod needs;
mod protocols;
mod refs;
mod refusals;
mod saved;
mod server;
mod store;
mod traces;
mod worlds;
