"""The ledger's tables: those of format 1, and the statements that lead to each later format.

A change to them, or to `rows.py`, needs a new version.
"""

VERSION = 2
SEALED = 1_000_000
"""The `user_version` of a SQLite file whose ledger has moved to PostgreSQL. Earlier releases refuse it as too new."""
RECEIPTS = "moves"
"""The topic of the memos that both ledgers have of such a move."""

# {serial} is an increasing key that is never reused; {key} is text that sorts by code point;
# {clustered} asks for a table stored in key order.
TABLES = """
CREATE TABLE meta (version INTEGER NOT NULL);
CREATE TABLE records (
    task {key} PRIMARY KEY, module TEXT NOT NULL, family TEXT NOT NULL, params TEXT NOT NULL,
    period DOUBLE PRECISION, body TEXT NOT NULL
){clustered};
CREATE INDEX records_by_period ON records (family, period);
CREATE TABLE edges (source {key}, task {key}, PRIMARY KEY (source, task)){clustered};
CREATE TABLE owners (address {key} PRIMARY KEY, task TEXT NOT NULL){clustered};
CREATE TABLE marks (task {key}, mark TEXT, PRIMARY KEY (task, mark)){clustered};
CREATE TABLE classes (family {key} PRIMARY KEY, evidence TEXT NOT NULL){clustered};
CREATE TABLE codes (digest {key} PRIMARY KEY, parts TEXT NOT NULL);
CREATE TABLE attempts (
    id {serial}, run {key} NOT NULL, number INTEGER NOT NULL, task TEXT NOT NULL, module TEXT NOT NULL,
    family TEXT NOT NULL, params TEXT NOT NULL, period DOUBLE PRECISION, outcome TEXT NOT NULL,
    started DOUBLE PRECISION NOT NULL, seconds DOUBLE PRECISION, addresses TEXT NOT NULL, detail TEXT NOT NULL
);
CREATE INDEX attempts_by_task ON attempts (task);
CREATE INDEX attempts_by_run ON attempts (run);
CREATE INDEX attempts_by_family ON attempts (family);
CREATE INDEX unusual_attempts_by_run ON attempts (run, id) WHERE outcome != 'ran';
CREATE INDEX unusual_attempts_by_family ON attempts (family, id) WHERE outcome != 'ran';
CREATE TABLE runs (
    id {serial}, run {key} NOT NULL UNIQUE, command TEXT NOT NULL, host TEXT NOT NULL,
    started DOUBLE PRECISION NOT NULL, ended DOUBLE PRECISION, summary TEXT
);
CREATE TABLE claims (run {key} PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE trash (name {key} PRIMARY KEY, task TEXT NOT NULL, created DOUBLE PRECISION NOT NULL, body TEXT NOT NULL);
CREATE INDEX trash_by_task ON trash (task)
"""
MIGRATIONS = {
    2: """
ALTER TABLE records ADD COLUMN provisional INTEGER NOT NULL DEFAULT 0;
CREATE INDEX provisional_records ON records (family, period) WHERE provisional = 1;
CREATE TABLE other_records (task {key}, place {key}, body TEXT NOT NULL, PRIMARY KEY (task, place));
CREATE TABLE notes (address {key}, note {key}, task {key}, PRIMARY KEY (address, note, task)){clustered};
CREATE TABLE memos (topic {key}, name {key}, body TEXT NOT NULL, PRIMARY KEY (topic, name)){clustered};
ALTER TABLE marks RENAME TO former_marks;
CREATE TABLE marks (task {key} NOT NULL, mark TEXT NOT NULL, place TEXT NOT NULL);
CREATE INDEX marks_by_task ON marks (task);
INSERT INTO marks SELECT task, mark, '' FROM former_marks;
DROP TABLE former_marks;
UPDATE classes SET evidence = 'unwatched' WHERE evidence = 'harmless'
""",
}
