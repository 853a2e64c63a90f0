//! The store of a process that compiles once and exits.

use std::time::SystemTime;

use async_trait::async_trait;
use inferry_ir::Digest;

use crate::{Result, Store, rows::*};

/// Accepts every write and keeps nothing.
pub struct Discard;

#[async_trait]
impl Store for Discard {
    async fn upload(&self, _: &Upload) -> Result<()> {
        Ok(())
    }

    async fn size_of_new_part(&self, _: &Upload) -> Result<u64> {
        Ok(0)
    }

    async fn size_of_uploads(&self) -> Result<u64> {
        Ok(0)
    }

    async fn find_modules(&self, _: &[Digest]) -> Result<Vec<(Digest, Digest)>> {
        Ok(Vec::new())
    }

    async fn modules(&self, _: &[Digest]) -> Result<Vec<(Digest, Packed)>> {
        Ok(Vec::new())
    }

    async fn mark_damaged(&self, _: Digest) -> Result<()> {
        Ok(())
    }

    async fn lineage(&self, _: Digest, _: u32) -> Result<Vec<WorldRow>> {
        Ok(Vec::new())
    }

    async fn last_used_worlds(&self, _: u32) -> Result<Vec<WorldRow>> {
        Ok(Vec::new())
    }

    async fn refs(&self, _: Option<&str>) -> Result<Vec<RefRow>> {
        Ok(Vec::new())
    }

    async fn swap_ref(&self, _: &str, _: Option<Digest>, _: Option<Digest>) -> Result<bool> {
        Ok(false)
    }

    async fn save(&self, _: &Findings) -> Result<()> {
        Ok(())
    }

    async fn memos(&self, _: &[Digest]) -> Result<Vec<(Digest, Option<Packed>)>> {
        Ok(Vec::new())
    }

    async fn instance(&self, _: Digest) -> Result<Option<InstanceRow>> {
        Ok(None)
    }

    async fn known_instances(&self, _: Digest, _: u32) -> Result<Vec<Candidate>> {
        Ok(Vec::new())
    }

    async fn known_among(&self, _: Digest, _: &[Digest]) -> Result<Vec<Candidate>> {
        Ok(Vec::new())
    }

    async fn candidates(&self, _: Digest, _: Digest, _: u32) -> Result<Vec<Candidate>> {
        Ok(Vec::new())
    }

    async fn code_on_the_way_to(&self, _: Digest, _: Digest, _: u32) -> Result<Vec<Packed>> {
        Ok(Vec::new())
    }

    async fn last_used_code(&self, _: Digest, _: u32) -> Result<Vec<Packed>> {
        Ok(Vec::new())
    }

    async fn relatives(&self, _: Digest) -> Result<Vec<Relative>> {
        Ok(Vec::new())
    }

    async fn removals(&self, _: Digest) -> Result<Vec<(Digest, Removal)>> {
        Ok(Vec::new())
    }

    async fn keys_since(&self, _: SystemTime, _: u32) -> Result<Vec<Digest>> {
        Ok(Vec::new())
    }

    async fn touch(&self, _: &Uses) -> Result<()> {
        Ok(())
    }

    async fn usage(&self) -> Result<Usage> {
        Ok(Usage::default())
    }

    async fn contexts(&self) -> Result<Vec<(Digest, u64)>> {
        Ok(Vec::new())
    }

    async fn evict(&self, _: Eviction) -> Result<Removed> {
        Ok(Removed::default())
    }

    async fn purge(&self, _: &Selection) -> Result<Removed> {
        Ok(Removed::default())
    }

    async fn generation(&self) -> Result<u64> {
        Ok(0)
    }

    async fn supplied(&self, _: &str, _: Digest, _: u32) -> Result<Vec<Supplied>> {
        Ok(Vec::new())
    }
}
