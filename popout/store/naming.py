"""Unique paths for inputs that the source names alike. An input keeps the path of its row.

Each step makes a new table, since DuckDB cannot spill an UPDATE to disk.
"""

from popout.store.catalog import Catalog

_MATCHES = (
    "version || '/' || key",
    "version",
    "key",
    # Whatever is left, in order, but for rows that are named by a hidden identity.
    "CASE WHEN coalesce(length(name) - length(base), 0) < 18 THEN '' END",
)
"""What an input must share with a row to take its path, the surest first."""

_CLAIMS = """
CREATE TABLE claims AS
SELECT position, path AS base, version, key, hidden_identity, NULL::VARCHAR AS name
FROM listed WHERE hash(path) IN (
    SELECT hash(path) FROM listed GROUP BY ALL HAVING count(*) > 1
    UNION SELECT hash(base) FROM stored WHERE base != path);
CREATE TABLE named (position BIGINT, name VARCHAR);
"""
_OFFERS = r"""
CREATE TABLE literal AS SELECT path AS name FROM listed WHERE regexp_matches(path, '~\d+$');
CREATE TABLE offers AS
SELECT path AS name, base, input_version AS version, key FROM stored
WHERE hash(base) IN (FROM claims SELECT hash(base)) AND path NOT IN (FROM literal);
"""
_TAKE_OFFERS = """
CREATE OR REPLACE TABLE asked AS
SELECT position, hash(base) AS base, hash({match}) AS match FROM claims
ANTI JOIN named USING (position) WHERE {match} IS NOT NULL;
CREATE OR REPLACE TABLE offered AS
SELECT name, hash(base) AS base, hash({match}) AS match FROM offers
ANTI JOIN named USING (name) WHERE {match} IS NOT NULL;
CREATE OR REPLACE TABLE asked AS
SELECT *, row_number() OVER (PARTITION BY base, match ORDER BY position) AS turn FROM asked;
CREATE OR REPLACE TABLE offered AS
SELECT *, row_number() OVER (PARTITION BY base, match ORDER BY length(name), name) AS turn
FROM offered;
INSERT INTO named SELECT position, name FROM asked JOIN offered USING (base, match, turn);
"""
_NUMBER_THE_REST = r"""
CREATE TABLE rest AS
SELECT position, if(hash(base) IN (SELECT hash(base) FROM claims GROUP BY ALL HAVING count(*) > 1),
    concat_ws('~', base, hidden_identity), base) AS base
FROM claims ANTI JOIN named USING (position);
CREATE TABLE numbers AS
SELECT regexp_replace(name, '~\d+$', '') AS base,
    max(try_cast(regexp_extract(name, '~(\d+)$', 1) AS HUGEINT)) AS highest
FROM (FROM named SELECT name UNION ALL FROM literal) GROUP BY ALL;
CREATE TABLE turns AS
SELECT *, row_number() OVER (PARTITION BY hash(base) ORDER BY position)
    - (hash(base) NOT IN (FROM named SELECT hash(name)))::INT AS turn FROM rest;
INSERT INTO named
SELECT position, if(turn = 0, base, base || '~' || (greatest(highest, 1) + turn))
FROM turns LEFT JOIN numbers USING (base);
CREATE OR REPLACE TABLE listed AS
SELECT listed.* REPLACE (coalesce(name, path) AS path) FROM listed LEFT JOIN named USING (position);
"""


def name_repeats(catalog: Catalog) -> None:
    """Give each input in `listed` a path of its own: `path`, `path~2` and so on.

    URLs that differ only in their secrets get a digest of those in place of a running number.
    """
    catalog.execute(_CLAIMS)
    if catalog.value("SELECT count(*) FROM claims"):
        catalog.execute(_OFFERS)
        for match in _MATCHES if catalog.value("SELECT count(*) FROM offers") else ():
            catalog.execute(_TAKE_OFFERS.format(match=match))
        catalog.execute(_NUMBER_THE_REST)
