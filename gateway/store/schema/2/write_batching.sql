-- Labels that are safe from a power cut and wait to go into tracks. Each commit writes one row.
CREATE TABLE deferred_labels (id INTEGER PRIMARY KEY, runs BLOB NOT NULL, seconds BLOB NOT NULL);
