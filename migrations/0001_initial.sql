-- Runs unchanged on Postgres and SQLite. Digests and ids are 64 hexadecimal digits, as in the API.
-- Tenants share no row. Only a hint is ever updated: every other row states a fact that stays true.
-- The tenant is last in each index. If it were first, a planner with no statistics yet would scan all its rows.

CREATE TABLE modules (
    tenant  TEXT NOT NULL,
    digest  TEXT NOT NULL,
    content BYTEA NOT NULL, -- zstd of a ModuleSource
    PRIMARY KEY (digest, tenant)
);

CREATE TABLE hints (
    tenant TEXT NOT NULL,
    hint   TEXT NOT NULL, -- the digest of the client's key, which may be too long to index
    module TEXT NOT NULL,
    PRIMARY KEY (hint, tenant),
    FOREIGN KEY (module, tenant) REFERENCES modules (digest, tenant) ON DELETE CASCADE
);

CREATE TABLE worlds (
    tenant TEXT NOT NULL,
    id     TEXT NOT NULL,
    parent TEXT NOT NULL, -- the root world has no row
    module TEXT NOT NULL,
    age    BIGINT NOT NULL,
    PRIMARY KEY (id, tenant),
    FOREIGN KEY (module, tenant) REFERENCES modules (digest, tenant)
);

CREATE TABLE answers (
    tenant   TEXT NOT NULL,
    need     TEXT NOT NULL,
    content  BYTEA NOT NULL,  -- zstd of an Answer
    saved_at BIGINT NOT NULL, -- milliseconds since 1970
    PRIMARY KEY (need, tenant)
);
CREATE INDEX answers_by_time ON answers (saved_at, tenant);

CREATE TABLE code_instances (
    tenant          TEXT NOT NULL,
    id              TEXT NOT NULL,
    cache_key       TEXT NOT NULL, -- covers the compiler's version, the context and the method instance
    method_instance TEXT NOT NULL,
    context         TEXT NOT NULL,
    first_world     TEXT NOT NULL,
    code            BYTEA NOT NULL, -- zstd of a Code
    saved_at        BIGINT NOT NULL,
    PRIMARY KEY (id, tenant)
);
CREATE INDEX code_instances_by_key ON code_instances (cache_key, tenant);
CREATE INDEX code_instances_by_time ON code_instances (saved_at, tenant);

-- An instance holds in any world where all the reads of one of these rows give the same results.
CREATE TABLE instance_reads (
    tenant   TEXT NOT NULL,
    instance TEXT NOT NULL,
    digest   TEXT NOT NULL,
    reads    BYTEA NOT NULL, -- zstd
    saved_at BIGINT NOT NULL,
    PRIMARY KEY (instance, digest, tenant),
    FOREIGN KEY (instance, tenant) REFERENCES code_instances (id, tenant) ON DELETE CASCADE
);

-- The worlds in which an instance is known to hold.
CREATE TABLE instance_worlds (
    tenant          TEXT NOT NULL,
    instance        TEXT NOT NULL,
    cache_key       TEXT NOT NULL,
    method_instance TEXT NOT NULL,
    context         TEXT NOT NULL,
    world           TEXT NOT NULL,
    age             BIGINT NOT NULL,
    PRIMARY KEY (world, cache_key, tenant)
);
