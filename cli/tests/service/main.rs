//! Tests of the real binary against real databases and clients. They share one test binary, which is slow to link.

mod database;
mod server;
mod store;
