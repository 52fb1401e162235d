-- Library format 2. A later format is a migration on top of this schema.
-- Paths and names are the file system's bytes; a directory's path ends in a separator.

CREATE TABLE settings (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
-- Counters that invalidate caches: "revision" counts writes that can change search results,
-- "purges" those that delete vectors, and "collection_revision" those that change a collection.
INSERT INTO settings (name, value) VALUES ('revision', 0), ('purges', 0), ('collection_revision', 0);

-- While a volume root is missing or empty, the files under it are offline.
CREATE TABLE volume_roots (
    path BLOB NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('indexed', 'parent', 'mount')),
    is_complete INTEGER NOT NULL DEFAULT 1,  -- 0 from the start of a scan until its end
    PRIMARY KEY (path, kind)
) WITHOUT ROWID;

CREATE TABLE directories (
    id INTEGER PRIMARY KEY,
    path BLOB NOT NULL UNIQUE,
    error TEXT  -- why it could not be listed
);

-- What byte-identical files share.
CREATE TABLE contents (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    size INTEGER NOT NULL,
    digest BLOB NOT NULL,  -- XXH3-128 of the whole file
    duration REAL NOT NULL,
    description TEXT NOT NULL,
    search_text TEXT NOT NULL,  -- the text of all searchable tags
    reader_version INTEGER NOT NULL DEFAULT 0,  -- see audio/reader_version.py
    warning TEXT,  -- why it was read only in part
    UNIQUE (size, digest)
);
CREATE INDEX outdated_contents ON contents (id) WHERE reader_version < 1;
CREATE INDEX partial_contents ON contents (id) WHERE warning NOT NULL;

CREATE TABLE files (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    directory_id INTEGER NOT NULL REFERENCES directories,
    name BLOB NOT NULL,
    folded_name TEXT NOT NULL,  -- without case or accents
    stat_signature INTEGER NOT NULL,  -- changes with size and times; 0 forces another read
    content_id INTEGER REFERENCES contents,  -- NULL if the file could not be read
    is_new INTEGER NOT NULL,  -- move detection has not seen it yet
    UNIQUE (directory_id, name)
);
CREATE INDEX files_by_content_id ON files (content_id);
CREATE INDEX new_files ON files (content_id) WHERE is_new;

-- Tombstones: a file that reappears, at any path, gets its id back.
CREATE TABLE removed_files (
    id INTEGER PRIMARY KEY,
    name BLOB NOT NULL,
    content_id INTEGER NOT NULL REFERENCES contents
);
CREATE INDEX removed_files_by_content_id ON removed_files (content_id);

-- Contents that no file has at present. They are kept, since their files may reappear.
CREATE TABLE orphaned_contents (
    content_id INTEGER PRIMARY KEY REFERENCES contents ON DELETE CASCADE
);

-- A row is never deleted, since another process may hold its id.
CREATE TABLE analyzers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    version TEXT NOT NULL,
    is_complete INTEGER NOT NULL,  -- every file is known to have a result or a skip
    index_names TEXT NOT NULL DEFAULT '',  -- the vector indexes of its results, joined by spaces
    UNIQUE (name, version)
);

CREATE TABLE results (
    content_id INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
    analyzer_id INTEGER NOT NULL REFERENCES analyzers,
    arrays BLOB NOT NULL,  -- see blobs.py
    UNIQUE (content_id, analyzer_id)
);

CREATE TABLE skips (
    file_id INTEGER NOT NULL REFERENCES files ON DELETE CASCADE ON UPDATE CASCADE,
    analyzer_id INTEGER NOT NULL REFERENCES analyzers,
    reason TEXT NOT NULL,
    PRIMARY KEY (file_id, analyzer_id)
) WITHOUT ROWID;

-- The rows of the vector indexes, in blocks that are written together with their results.
CREATE TABLE vector_blocks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    analyzer_id INTEGER NOT NULL REFERENCES analyzers,
    index_name TEXT NOT NULL,
    row_count INTEGER NOT NULL,
    arrays BLOB NOT NULL  -- "content_ids" (int32) and "vectors" (int8); see blobs.py
);

-- One row for each readable file, by file id. keywords.py makes the tokens.
CREATE VIRTUAL TABLE keywords USING fts5(name, tags, directory, tokenize = "ascii tokenchars '#'");

-- The tracks into which a CUE sheet divides a file.
CREATE TABLE cue_tracks (
    file_id INTEGER NOT NULL REFERENCES files ON DELETE CASCADE ON UPDATE CASCADE,
    number INTEGER NOT NULL,
    start_seconds REAL NOT NULL,
    end_seconds REAL NOT NULL,  -- infinite for the last track
    title TEXT NOT NULL,
    artist TEXT NOT NULL,
    album TEXT NOT NULL,
    UNIQUE (file_id, number)
);

-- Positions on the web app's map. t-SNE lays out the landmarks; the others are interpolated.
CREATE TABLE map_points (
    content_id INTEGER PRIMARY KEY REFERENCES contents ON DELETE CASCADE,
    x REAL NOT NULL,
    y REAL NOT NULL,
    is_landmark INTEGER NOT NULL
);

-- The results of the attributes analyzer, from the audio, its tags and its chunks.
CREATE TABLE attributes (
    content_id INTEGER PRIMARY KEY REFERENCES contents ON DELETE CASCADE,
    sample_rate INTEGER NOT NULL,
    channels INTEGER NOT NULL,
    bit_depth INTEGER,
    codec TEXT,
    peak_db REAL NOT NULL,
    loudness_lufs REAL,
    kind TEXT NOT NULL,
    bpm REAL,
    key TEXT,
    root_note TEXT,
    root_cents INTEGER,
    kind_source TEXT,  -- 'tag', 'chunk' or 'audio'
    bpm_source TEXT,
    key_source TEXT,
    root_note_source TEXT
);

-- Derived from attributes and from what the file's name states.
CREATE TABLE file_attributes (
    file_id INTEGER PRIMARY KEY REFERENCES files ON DELETE CASCADE ON UPDATE CASCADE,
    kind TEXT NOT NULL,
    bpm REAL,
    key TEXT,
    root_note TEXT,
    root_cents INTEGER
);

-- Up to three for each content, and none if all are uncertain.
CREATE TABLE categories (
    content_id INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
    rank INTEGER NOT NULL,  -- 0 for the most probable
    name TEXT NOT NULL,  -- equals group_name if only the group is known
    group_name TEXT NOT NULL,
    confidence REAL NOT NULL,
    encoder TEXT NOT NULL,  -- "distilled" or "clap"
    UNIQUE (content_id, rank)
);
CREATE INDEX categories_by_name ON categories (name, confidence, content_id);

CREATE TABLE collections (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);

CREATE TABLE collection_members (
    collection_id INTEGER NOT NULL REFERENCES collections ON DELETE CASCADE,
    file_id INTEGER NOT NULL,  -- in files or in removed_files
    PRIMARY KEY (collection_id, file_id)
) WITHOUT ROWID;

CREATE TRIGGER after_file_insert AFTER INSERT ON files BEGIN
    DELETE FROM orphaned_contents WHERE content_id = new.content_id;
END;

CREATE TRIGGER after_file_content_update AFTER UPDATE OF content_id ON files
WHEN old.content_id IS NOT new.content_id BEGIN
    DELETE FROM keywords WHERE rowid = old.id;
    DELETE FROM file_attributes WHERE file_id = old.id;
    DELETE FROM orphaned_contents WHERE content_id = new.content_id;
    INSERT INTO orphaned_contents (content_id) SELECT id FROM contents WHERE id = old.content_id
    AND NOT EXISTS (SELECT 1 FROM files WHERE content_id = old.content_id);
END;

CREATE TRIGGER after_file_id_update AFTER UPDATE OF id ON files BEGIN
    UPDATE keywords SET rowid = new.id WHERE rowid = old.id;
    DELETE FROM removed_files WHERE id = new.id;
    UPDATE OR REPLACE collection_members SET file_id = new.id
    WHERE collection_id IN (SELECT id FROM collections) AND file_id = old.id;
END;

CREATE TRIGGER after_file_delete AFTER DELETE ON files BEGIN
    DELETE FROM keywords WHERE rowid = old.id;
    INSERT INTO orphaned_contents (content_id) SELECT id FROM contents WHERE id = old.content_id
    AND NOT EXISTS (SELECT 1 FROM files WHERE content_id = old.content_id);
END;

-- Caches of what decoding has shown, for one version of the verifier; see verifications.py.
CREATE TABLE audio_profiles (
    content_id INTEGER PRIMARY KEY REFERENCES contents ON DELETE CASCADE,
    version INTEGER NOT NULL,
    profile TEXT NOT NULL  -- JSON
);

CREATE TABLE verifications (
    a_content_id INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
    b_content_id INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
    version INTEGER NOT NULL,
    relation TEXT NOT NULL,  -- of b to a
    differences TEXT NOT NULL,  -- a JSON list
    PRIMARY KEY (a_content_id, b_content_id)
) WITHOUT ROWID;
CREATE INDEX verifications_by_b_content_id ON verifications (b_content_id);

-- The inverted index of sub-fingerprints, derived from results; see excerpt_index.py.
CREATE TABLE excerpt_index_segments (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    item_count INTEGER NOT NULL,
    hash_count INTEGER NOT NULL,
    arrays BLOB NOT NULL
);

CREATE TABLE excerpt_index_queue (
    content_id INTEGER PRIMARY KEY REFERENCES contents ON DELETE CASCADE
);

CREATE TRIGGER after_fingerprint_insert AFTER INSERT ON results
WHEN (SELECT name FROM analyzers WHERE id = new.analyzer_id) = 'fingerprint' BEGIN
    INSERT OR IGNORE INTO excerpt_index_queue (content_id) VALUES (new.content_id);
END;
