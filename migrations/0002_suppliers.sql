-- Who supplied each hint and answer, when tokens expire, and what makes a purge reach every process.

-- `token` is a token's id, or `anonymous` on a server without tokens. `subject` is only for listings.
-- A guest's hint has a key that also covers its token, so that no other token finds it.
ALTER TABLE hints ADD COLUMN token TEXT NOT NULL DEFAULT 'unknown';
ALTER TABLE hints ADD COLUMN subject TEXT NOT NULL DEFAULT '';
ALTER TABLE hints ADD COLUMN saved_at BIGINT NOT NULL DEFAULT 0;

-- A memo that the server worked out by itself has no token.
ALTER TABLE memos ADD COLUMN token TEXT NOT NULL DEFAULT '';
ALTER TABLE memos ADD COLUMN subject TEXT NOT NULL DEFAULT '';

ALTER TABLE tokens ADD COLUMN expires_at BIGINT; -- NULL for never

-- Each purge adds one to its tenant's generation, which is 0 without a row. A process that finds another generation than
-- it knew drops what it has in memory, and what was compiled in another generation is not saved.
CREATE TABLE generations (
    tenant     TEXT NOT NULL PRIMARY KEY,
    generation BIGINT NOT NULL
);

-- After a write has failed, a process writes and deletes a row here until that works again.
CREATE TABLE trial_writes (
    content BYTEA NOT NULL
);
