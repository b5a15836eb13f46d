-- A small shop.
PRAGMA main.cache_size = -2000;
BEGIN IMMEDIATE TRANSACTION;
create temp table if not exists "order items" (
  id INTEGER PRIMARY KEY DESC ON CONFLICT ABORT AUTOINCREMENT,
  [key] unsigned big int NOT NULL DEFAULT -1 CHECK (key >= 0),
  `größe` DECIMAL(10, 2) COLLATE nocase REFERENCES sizes (id) ON DELETE SET NULL,
  total GENERATED ALWAYS AS (key * 1.5e+2) STORED,
  CONSTRAINT once UNIQUE (id, key),
  FOREIGN KEY (id) REFERENCES orders DEFERRABLE INITIALLY DEFERRED
);
CREATE TABLE tags (name TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
CREATE VIEW recent (id) AS SELECT id FROM orders ORDER BY day DESC NULLS LAST LIMIT 5 OFFSET 1;
CREATE VIRTUAL TABLE notes USING fts5(body, tokenize = 'porter', nested(1, 2));
WITH RECURSIVE counter(n) AS NOT MATERIALIZED (VALUES (1) UNION ALL SELECT n + 1 FROM counter)
SELECT DISTINCT o.*, count(*) FILTER (WHERE n % 2) OVER w total, 'it''s' || x'00ff' AS text,
       CASE WHEN n NOT BETWEEN 1 AND .5 THEN CAST(n AS REAL) ELSE -~n END, data ->> '$.a',
       sum(n) OVER (PARTITION BY n ROWS BETWEEN 1 PRECEDING AND CURRENT ROW EXCLUDE TIES)
FROM counter, orders o INDEXED BY by_day /* any order */
     NATURAL LEFT OUTER JOIN (SELECT 0x1F) USING (id) JOIN json_each(o.data) ON 1
WHERE name NOT LIKE 'a!%' ESCAPE '!' AND (a, b) IN (SELECT 1, 2) OR NOT EXISTS (SELECT 1)
  AND a IS NOT DISTINCT FROM b AND c NOTNULL AND d <> current_date
GROUP BY 1, 2 HAVING max(n) > 1 WINDOW w AS (ORDER BY n);
INSERT OR IGNORE INTO stock (id, n) VALUES (?1, :n), (@id, $n)
  ON CONFLICT (id) DO UPDATE SET n = excluded.n WHERE n < 9 RETURNING id, n AS left;
UPDATE stock AS s SET (a, b) = (1, 2), n = n - 1 FROM orders WHERE s.id == orders.id;
CREATE UNIQUE INDEX by_name ON tags (lower(name) COLLATE nocase) WHERE name IS NOT NULL;
CREATE TRIGGER guard BEFORE UPDATE OF n ON stock FOR EACH ROW WHEN new.n < 0 BEGIN
  SELECT RAISE(ABORT, 'none left');
  DELETE FROM stock WHERE id = old.id;
END;
ALTER TABLE stock ADD COLUMN note TEXT; ALTER TABLE stock RENAME n TO amount;
SAVEPOINT here; ROLLBACK TO here; DROP VIEW IF EXISTS recent; EXPLAIN QUERY PLAN SELECT 1; COMMIT
