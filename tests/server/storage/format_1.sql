-- A dump of a journal of format 1, as the server of commit 23ab8ed wrote it.
PRAGMA journal_mode = wal;
PRAGMA application_id = 1095583053;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE agents (
        name TEXT, cameras TEXT, instance TEXT, lease TEXT, cursor INTEGER, PRIMARY KEY (name, cameras)
    ) WITHOUT ROWID;
CREATE TABLE blob_uses (born INTEGER, sha256 TEXT, PRIMARY KEY (born, sha256)) WITHOUT ROWID;
CREATE TABLE changes (
        revision INTEGER PRIMARY KEY, action TEXT NOT NULL, id TEXT NOT NULL, born INTEGER NOT NULL,
        previous INTEGER, stored REAL NOT NULL, layer TEXT NOT NULL, kind TEXT NOT NULL, label TEXT, xml TEXT
    );
INSERT INTO "changes" VALUES(1,'insert','kept',1,NULL,1.79894664689854502682e+09,'episodic','note','cup','<note xmlns:m="urn:activemem" m:id="kept" label="cup" m:layer="episodic" m:time="2027-01-03T03:24:06.898545Z" m:stored="2027-01-03T03:24:06.898545Z" m:source="owner" m:revision="1">first draft</note>');
INSERT INTO "changes" VALUES(2,'replace','kept',1,1,1.79894664690189504618e+09,'episodic','note','cup','<note xmlns:m="urn:activemem" m:id="kept" label="cup" m:layer="episodic" m:time="2027-01-03T03:24:06.901895Z" m:stored="2027-01-03T03:24:06.901895Z" m:source="owner" m:revision="2">Zoë’s cup</note>');
INSERT INTO "changes" VALUES(3,'insert','derived',3,NULL,1.79894664690341806413e+09,'episodic','note',NULL,'<note xmlns:m="urn:activemem" m:id="derived" m:from="kept" m:layer="episodic" m:time="2027-01-03T03:24:06.903418Z" m:stored="2027-01-03T03:24:06.903418Z" m:source="owner" m:revision="3">from the cup</note>');
INSERT INTO "changes" VALUES(4,'insert','removed',4,NULL,1798946646.90479,'episodic','note',NULL,'<note xmlns:m="urn:activemem" m:id="removed" m:layer="episodic" m:time="2027-01-03T03:24:06.904790Z" m:stored="2027-01-03T03:24:06.904790Z" m:source="owner" m:revision="4">gone</note>');
INSERT INTO "changes" VALUES(5,'remove','removed',4,4,1798946646.90687,'episodic','note',NULL,NULL);
INSERT INTO "changes" VALUES(6,'erase','erased',6,NULL,1.79894664690807890893e+09,'episodic','note',NULL,NULL);
INSERT INTO "changes" VALUES(7,'erase','erased',6,6,1.79894664718205189702e+09,'episodic','note',NULL,NULL);
INSERT INTO "changes" VALUES(8,'insert','count',8,NULL,1.79894664740845894811e+09,'feature','count',NULL,'<count xmlns:m="urn:activemem" m:id="count" m:layer="feature" m:time="2027-01-03T03:24:07.408459Z" m:stored="2027-01-03T03:24:07.408459Z" m:source="owner" m:revision="8">3</count>');
CREATE TABLE documents (
        born INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, revision INTEGER NOT NULL UNIQUE,
        layer TEXT NOT NULL, kind TEXT NOT NULL, label TEXT, camera TEXT, time TEXT NOT NULL, expires REAL
    );
INSERT INTO "documents" VALUES(1,'kept',2,'episodic','note','cup',NULL,'2027-01-03T03:24:06.901895Z',NULL);
INSERT INTO "documents" VALUES(3,'derived',3,'episodic','note',NULL,NULL,'2027-01-03T03:24:06.903418Z',NULL);
INSERT INTO "documents" VALUES(8,'count',8,'feature','count',NULL,NULL,'2027-01-03T03:24:07.408459Z',NULL);
CREATE TABLE erased_blobs (sha256 TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE erased_labels (digest TEXT PRIMARY KEY, revision INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "erased_labels" VALUES('1d7fe146fad64b8833cde522064c95d9306dcd9b624a8d290a51543f11db36bb',7);
CREATE TABLE meta (name TEXT PRIMARY KEY, value NOT NULL) WITHOUT ROWID;
INSERT INTO "meta" VALUES('erased',7);
INSERT INTO "meta" VALUES('floor',0);
INSERT INTO "meta" VALUES('memory','002f61c4aac7337a57b73a7173698568');
INSERT INTO "meta" VALUES('scrubbed',7);
CREATE TABLE receipts (
        revision INTEGER PRIMARY KEY, key TEXT NOT NULL UNIQUE, stored REAL NOT NULL, checksum INTEGER,
        answer TEXT NOT NULL
    );
INSERT INTO "receipts" VALUES(1,'owner:k',1.79894664689854502682e+09,1396633311,'{"results":[{"id":"kept","revision":1}]}');
CREATE TABLE schemas (kind TEXT PRIMARY KEY, layer TEXT NOT NULL, xsd TEXT NOT NULL);
INSERT INTO "schemas" VALUES('count','feature','<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema"><xs:element name="count" type="xs:integer"/></xs:schema>');
CREATE TABLE sources (revision INTEGER, source TEXT, PRIMARY KEY (revision, source)) WITHOUT ROWID;
INSERT INTO "sources" VALUES(3,'kept');
CREATE INDEX by_kind ON documents (kind);
CREATE INDEX by_time ON documents (kind, time);
CREATE INDEX by_label ON documents (label, kind) WHERE label IS NOT NULL;
CREATE INDEX by_label_and_time ON documents (label, kind, time) WHERE label IS NOT NULL;
CREATE INDEX by_camera ON documents (camera, kind) WHERE camera IS NOT NULL;
CREATE INDEX by_expiry ON documents (expires) WHERE expires IS NOT NULL;
CREATE INDEX by_source ON sources (source);
CREATE INDEX by_blob ON blob_uses (sha256);
COMMIT;
