-- The truth. `seq` is the feed's order. A row with no run keeps the numbers of pruned events in use.
CREATE TABLE events (
    seq INTEGER PRIMARY KEY,
    run BLOB,
    position INTEGER NOT NULL,
    body TEXT NOT NULL
) STRICT;

-- Grants, memories, encrypted secrets and cursors.
CREATE TABLE entries (
    name BLOB NOT NULL,
    key BLOB NOT NULL,
    value BLOB NOT NULL,
    PRIMARY KEY (name, key)
) STRICT;

-- The rest is projected from the events. This is their index, which lacks those of `tail`.
CREATE TABLE places (
    run BLOB NOT NULL,
    position INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    PRIMARY KEY (run, position)
) STRICT, WITHOUT ROWID;

-- One row: the number of the last event that is indexed, and that of the row with no run.
CREATE TABLE marks (indexed INTEGER NOT NULL, pruned INTEGER) STRICT;
INSERT INTO marks VALUES (0, NULL);

CREATE VIEW tail AS
    SELECT * FROM events WHERE seq > coalesce((SELECT indexed FROM marks), 0) AND run NOT NULL;

-- The runs whose indexed events, from this position on, are not yet in the tables below.
CREATE TABLE behind (
    run BLOB PRIMARY KEY,
    position INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Each index that a row is in costs one more page written, so most are partial.
CREATE TABLE runs (
    id BLOB NOT NULL,
    short_tag INTEGER NOT NULL,
    owner_tag INTEGER NOT NULL,
    user_tag INTEGER,
    tenant_tag INTEGER,
    made_at INTEGER NOT NULL,
    agent_tag INTEGER,
    key BLOB,
    predecessor BLOB,
    state TEXT NOT NULL,
    resumable INTEGER NOT NULL,
    ended_at INTEGER,
    record TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX runs_by_id ON runs (id);
CREATE UNIQUE INDEX runs_by_key ON runs (key) WHERE key IS NOT NULL;
CREATE INDEX runs_by_short ON runs (short_tag);
CREATE INDEX runs_by_user ON runs (user_tag, id) WHERE user_tag IS NOT NULL;
CREATE INDEX runs_by_tenant ON runs (tenant_tag, id) WHERE tenant_tag IS NOT NULL;
CREATE INDEX runs_by_predecessor ON runs (predecessor) WHERE predecessor IS NOT NULL;
CREATE INDEX runs_by_resumable ON runs (id) WHERE resumable;
CREATE INDEX runs_by_state ON runs (state, id, user_tag, tenant_tag) WHERE state <> 'completed';

CREATE TABLE calls (
    id BLOB NOT NULL,
    short_tag INTEGER NOT NULL,
    owner_tag INTEGER NOT NULL,
    user_tag INTEGER,
    tenant_tag INTEGER,
    made_at INTEGER NOT NULL,
    run BLOB NOT NULL,
    tool_tag INTEGER NOT NULL,
    provider_id_tag INTEGER,
    state TEXT NOT NULL,
    wait_kind TEXT,
    expires_at INTEGER,
    record TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX calls_by_id ON calls (id);
CREATE INDEX calls_by_run ON calls (run, id);
CREATE INDEX calls_by_short ON calls (short_tag);
CREATE INDEX calls_by_user ON calls (user_tag, id) WHERE user_tag IS NOT NULL;
CREATE INDEX calls_by_tenant ON calls (tenant_tag, id) WHERE tenant_tag IS NOT NULL;
CREATE INDEX calls_by_provider_id ON calls (provider_id_tag, id) WHERE provider_id_tag IS NOT NULL;
CREATE INDEX calls_by_expiry ON calls (expires_at, id) WHERE expires_at IS NOT NULL;
CREATE INDEX calls_by_state ON calls (state, id, wait_kind, user_tag, tenant_tag, tool_tag)
    WHERE state <> 'completed';

-- Finds calls by an entry of their metadata.
CREATE TABLE terms (
    term INTEGER NOT NULL,
    call BLOB NOT NULL,
    PRIMARY KEY (term, call)
) STRICT, WITHOUT ROWID;
