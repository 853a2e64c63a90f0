//! Tests of the real binary against real databases and clients. They share one test binary, which is slow to link.

mod access;
mod cache;
mod command_line;
mod database;
mod deployment;
mod edits;
mod explanations;
mod faults;
mod fleet;
mod housekeeping;
mod limits;
mod manual;
mod needs;
mod observed;
mod protocols;
mod refs;
mod refusals;
mod running;
mod saved;
mod search;
mod server;
mod store;
mod swift;
mod tls;
mod traces;
mod worlds;
