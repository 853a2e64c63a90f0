-- Runs unchanged on Postgres and SQLite; docs/storage.md describes it. Digests and ids are 64 hexadecimal digits, as in
-- the API, and times are milliseconds since 1970. A `seal` is a digest of the row's other facts.
-- Tenants share no row. The tenant is last in each index: if it were first, a planner with no statistics yet would scan
-- all its rows.

CREATE TABLE modules (
    tenant  TEXT NOT NULL,
    digest  TEXT NOT NULL,
    content BYTEA NOT NULL,
    damaged BIGINT NOT NULL DEFAULT 0, -- 1 from when a reader finds it so until it is uploaded again
    PRIMARY KEY (digest, tenant)
);

CREATE TABLE hints (
    tenant TEXT NOT NULL,
    hint   TEXT NOT NULL, -- the digest of the client's key, which may be too long to index
    module TEXT NOT NULL,
    PRIMARY KEY (hint, tenant),
    FOREIGN KEY (module, tenant) REFERENCES modules (digest, tenant) ON DELETE CASCADE
);
CREATE INDEX hints_by_module ON hints (module, tenant);

-- The foreign keys here and in `refs` are what makes collection safe beside uploads: one of the two fails.
CREATE TABLE worlds (
    tenant  TEXT NOT NULL,
    id      TEXT NOT NULL,
    parent  TEXT, -- NULL for the root world, which has no row
    module  TEXT NOT NULL,
    age     BIGINT NOT NULL,
    used_at BIGINT NOT NULL,
    PRIMARY KEY (id, tenant),
    FOREIGN KEY (parent, tenant) REFERENCES worlds (id, tenant) DEFERRABLE INITIALLY DEFERRED,
    FOREIGN KEY (module, tenant) REFERENCES modules (digest, tenant)
);
CREATE INDEX worlds_by_parent ON worlds (parent, tenant);
CREATE INDEX worlds_by_module ON worlds (module, tenant);

CREATE TABLE refs (
    tenant TEXT NOT NULL,
    name   TEXT NOT NULL,
    world  TEXT NOT NULL,
    PRIMARY KEY (name, tenant),
    FOREIGN KEY (world, tenant) REFERENCES worlds (id, tenant)
);
CREATE INDEX refs_by_world ON refs (world, tenant);

-- Bytes under a key that covers all that they depend on, such as a client's answer to a need.
CREATE TABLE memos (
    tenant   TEXT NOT NULL,
    memo_key TEXT NOT NULL,
    content  BYTEA NOT NULL,
    seal     TEXT NOT NULL,
    saved_at BIGINT NOT NULL,
    used_at  BIGINT NOT NULL,
    PRIMARY KEY (memo_key, tenant)
);
CREATE INDEX memos_by_time ON memos (saved_at, tenant);

-- `used_at` has no index, so that Postgres updates it in place. Only eviction sorts by it.
CREATE TABLE code_instances (
    tenant          TEXT NOT NULL,
    id              TEXT NOT NULL,
    cache_key       TEXT NOT NULL, -- covers the compiler, the context, the method instance and the goal
    method_instance TEXT NOT NULL,
    context         TEXT NOT NULL,
    specialization  TEXT NOT NULL, -- the method's signature and the instance's, whatever the method's body
    first_world     TEXT NOT NULL,
    compiler        TEXT NOT NULL, -- its version and that of the stored formats
    code            BYTEA NOT NULL,
    saved_at        BIGINT NOT NULL,
    used_at         BIGINT NOT NULL,
    PRIMARY KEY (id, tenant)
);
CREATE INDEX code_instances_by_key ON code_instances (cache_key, tenant);
CREATE INDEX code_instances_by_specialization ON code_instances (specialization, tenant);
CREATE INDEX code_instances_by_time ON code_instances (saved_at, tenant);

-- An instance holds in any world where all the reads of one of these rows give the same results.
CREATE TABLE instance_reads (
    tenant   TEXT NOT NULL,
    instance TEXT NOT NULL,
    seal     TEXT NOT NULL,
    reads    BYTEA NOT NULL,
    world    TEXT NOT NULL, -- where they were first made
    saved_at BIGINT NOT NULL,
    PRIMARY KEY (instance, seal, tenant),
    FOREIGN KEY (instance, tenant) REFERENCES code_instances (id, tenant) ON DELETE CASCADE
);

-- The worlds in which an instance is known to hold. A row may outlive its instance or world until the next eviction.
CREATE TABLE instance_worlds (
    tenant          TEXT NOT NULL,
    instance        TEXT NOT NULL,
    cache_key       TEXT NOT NULL,
    method_instance TEXT NOT NULL,
    context         TEXT NOT NULL,
    world           TEXT NOT NULL,
    seal            TEXT NOT NULL,
    first_age       BIGINT NOT NULL, -- it holds from this age to `age`, on the way from the root to the world
    age             BIGINT NOT NULL,
    PRIMARY KEY (world, cache_key, tenant)
);
CREATE INDEX instance_worlds_by_instance ON instance_worlds (instance, tenant);

-- The latest instances to be removed, so that a miss can be explained.
CREATE TABLE removals (
    tenant     TEXT NOT NULL,
    instance   TEXT NOT NULL,
    cache_key  TEXT NOT NULL,
    cause      TEXT NOT NULL, -- evicted, purged or damaged
    removed_at BIGINT NOT NULL,
    PRIMARY KEY (instance, tenant)
);
CREATE INDEX removals_by_key ON removals (cache_key, tenant);

-- A revoked token keeps its row, so that revoking the last one does not open the server.
CREATE TABLE tokens (
    digest     TEXT NOT NULL PRIMARY KEY, -- of the secret, which is not kept
    tenant     TEXT NOT NULL,
    scope      TEXT NOT NULL, -- read, write or admin
    label      TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revoked    BIGINT NOT NULL DEFAULT 0
);

-- What the dashboard shows. The rows about processes belong to no tenant.
CREATE TABLE activity (
    tenant  TEXT NOT NULL,
    id      TEXT NOT NULL,
    kind    TEXT NOT NULL,
    at      BIGINT NOT NULL,
    content BYTEA NOT NULL,
    PRIMARY KEY (id, tenant)
);
CREATE INDEX activity_by_time ON activity (kind, tenant, at);
