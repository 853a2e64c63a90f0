//! The store of a process that compiles once and exits.

use std::time::SystemTime;

use async_trait::async_trait;
use inferry_ir::Digest;

use crate::{Candidate, Findings, InstanceRow, Packed, Result, Store, Upload, WorldRow};

/// Accepts every write and keeps nothing.
pub struct Discard;

#[async_trait]
impl Store for Discard {
    async fn ping(&self) -> Result<()> {
        Ok(())
    }

    async fn upload(&self, _: &Upload) -> Result<()> {
        Ok(())
    }

    async fn find_modules(&self, _: &[Digest]) -> Result<Vec<(Digest, Digest)>> {
        Ok(Vec::new())
    }

    async fn module(&self, _: Digest) -> Result<Option<Packed>> {
        Ok(None)
    }

    async fn has_world(&self, _: Digest) -> Result<bool> {
        Ok(false)
    }

    async fn lineage(&self, _: Digest) -> Result<Vec<WorldRow>> {
        Ok(Vec::new())
    }

    async fn save(&self, _: &Findings) -> Result<()> {
        Ok(())
    }

    async fn answer(&self, _: Digest) -> Result<Option<Packed>> {
        Ok(None)
    }

    async fn instance(&self, _: Digest) -> Result<Option<InstanceRow>> {
        Ok(None)
    }

    async fn known_instances(&self, _: Digest, _: u32) -> Result<Vec<(Digest, Candidate)>> {
        Ok(Vec::new())
    }

    async fn candidates(&self, _: Digest, _: Digest) -> Result<Vec<Candidate>> {
        Ok(Vec::new())
    }

    async fn keys_since(&self, _: SystemTime, _: u32) -> Result<Vec<Digest>> {
        Ok(Vec::new())
    }

    async fn close(&self) {}
}
