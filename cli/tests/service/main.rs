//! Tests of the real binary against real databases and clients. They share one test binary, which is slow to link.

mod cache;
mod command_line;
mod database;
mod needs;
mod protocols;
mod refusals;
mod server;
mod store;
mod traces;
mod worlds;
