"""Unique paths for inputs that the source names alike. An input keeps the path of its row."""

from popout.store.catalog import Catalog

_MATCHES = (
    "version || '/' || key",
    "version",
    "key",
    # Whatever is left, in order, but for rows that are named by a hidden identity.
    "CASE WHEN coalesce(length(name) - length(base), 0) < 18 THEN '' END",
)
"""What an input must share with a row to take its path, the surest first."""


def name_repeats(catalog: Catalog) -> None:
    """Give each input in `listed` a path of its own: `path`, `path~2` and so on.

    URLs that differ only in their secrets get a digest of those in place of a running number.
    """
    catalog.execute("""
        CREATE TABLE claims AS
        SELECT position, path AS base, version, key, hidden_identity, NULL::VARCHAR AS name
        FROM listed WHERE hash(path) IN (
            SELECT hash(path) FROM listed GROUP BY ALL HAVING count(*) > 1
            UNION SELECT hash(base) FROM stored WHERE base != path)
    """)
    if not catalog.value("SELECT count(*) FROM claims"):
        return
    catalog.execute("""
        CREATE TABLE offers AS
        SELECT path AS name, base, input_version AS version, key FROM stored
        WHERE base IN (FROM claims SELECT base)
            AND (path = base OR path NOT IN (FROM listed SELECT path))
    """)
    for match in _MATCHES:
        turn = f"{match} AS match, row_number() OVER (PARTITION BY base, {match} ORDER BY"
        catalog.execute(f"""
            UPDATE claims SET name = offer.name
            FROM (SELECT position, base, {turn} position) AS turn FROM claims
                  WHERE name IS NULL) claim
            JOIN (SELECT name, base, {turn} length(name), name) AS turn FROM offers
                  ANTI JOIN claims USING (name)) offer USING (base, match, turn)
            WHERE claims.position = claim.position
        """)
    catalog.execute(r"""
        UPDATE claims SET base = base || '~' || hidden_identity
        WHERE name IS NULL AND hidden_identity IS NOT NULL
            AND base IN (SELECT base FROM claims GROUP BY base HAVING count(*) > 1);

        WITH names AS (
            SELECT name FROM claims WHERE name IS NOT NULL
            UNION ALL SELECT path FROM listed WHERE regexp_matches(path, '~\d+$')
        ), numbers AS (
            SELECT regexp_replace(name, '~\d+$', '') AS base,
                max(try_cast(regexp_extract(name, '~(\d+)$', 1) AS HUGEINT)) AS highest
            FROM names GROUP BY ALL
        ), new AS (
            SELECT position, base, greatest(highest, 1) AS highest,
                row_number() OVER (PARTITION BY base ORDER BY position)
                - (base NOT IN (SELECT name FROM claims WHERE name IS NOT NULL))::INT AS turn
            FROM claims LEFT JOIN numbers USING (base) WHERE name IS NULL
        )
        UPDATE claims SET name = if(turn = 0, new.base, new.base || '~' || (highest + turn))
        FROM new WHERE claims.position = new.position;

        UPDATE listed SET path = name FROM claims WHERE listed.position = claims.position
    """)
