-- Rows that likectl has staged, for a job to send through the write path.

-- An import, and what has become of its rows so far.
CREATE TABLE imports (
    id             uuid PRIMARY KEY,  -- also its job's, so that it never has two
    fingerprint    uuid,              -- of the source's rows, so that a second run finds the first
    touched        timestamptz NOT NULL DEFAULT now(),
    waiting        bigint NOT NULL DEFAULT 0,
    added          bigint NOT NULL DEFAULT 0,
    removed        bigint NOT NULL DEFAULT 0,
    already_there  bigint NOT NULL DEFAULT 0,
    superseded     bigint NOT NULL DEFAULT 0,
    rejected       bigint NOT NULL DEFAULT 0,
    -- The first rows that the job rejected. They name no id, so an erasure need not look here.
    rejected_lines bigint[] NOT NULL DEFAULT '{}',
    causes         text[] NOT NULL DEFAULT '{}'
);

-- Many rows to a page, in item order: a row for each would cost as much as the edge itself.
CREATE TABLE import_pages (
    import uuid NOT NULL REFERENCES imports ON DELETE CASCADE,
    number integer NOT NULL,
    size   integer NOT NULL,
    tried  integer NOT NULL DEFAULT 0,      -- how many of its first rows may have been written
    rows   bytea NOT NULL,
    first_item text COLLATE "C" NOT NULL,   -- the least and the greatest, for an erasure of items
    last_item  text COLLATE "C" NOT NULL,
    PRIMARY KEY (import, number)
);
ALTER TABLE import_pages ALTER rows SET STORAGE EXTERNAL;
