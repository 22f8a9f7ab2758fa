"""Queries of SQLite, and of a real PostgreSQL."""

import sqlite3
import sys
from contextlib import closing
from datetime import datetime, timedelta
from urllib.parse import quote

import pytest

import streameval as se
from streameval.run.database import Session
from tests import postgres
from tests.needs import lacking, need_module
from tests.readers.comparing import assert_same, log_with_a_break

pytestmark = pytest.mark.filterwarnings("ignore:.*(score|label)")  # doubts of tiny tables

driver = need_module("adbc_driver_postgresql.dbapi")
LOG = log_with_a_break(days=20)
START = datetime(2025, 1, 1)
NEW_ROWS = "SELECT * FROM log WHERE time >= :since"


class Database:
    """An empty table `log` and an empty table `labels`, and a connection that may write."""

    def __init__(self, address, connection):
        self.address, self.execute = address, connection.execute
        self.execute("DROP TABLE IF EXISTS log")
        self.execute("DROP TABLE IF EXISTS labels")
        columns = "id bigint, time timestamp, score double precision, label int, shop text"
        self.execute(f"CREATE TABLE log ({columns})")
        self.execute("CREATE TABLE labels (id bigint, label_time timestamp)")

    def insert(self, rows, table="log"):
        self.execute(insertion(rows, table))


def insertion(rows, table="log"):
    values = (", ".join("NULL" if cell is None else f"'{cell}'" for cell in row) for row in rows)
    return f"INSERT INTO {table} VALUES ({'), ('.join(values)})"


def rows_of(table):
    return [row.values() for row in table.to_pylist()]


@pytest.fixture(scope="module")
def server():
    with postgres.server(postgres.find_programs() or lacking("PostgreSQL is not installed")) as url:
        yield url


@pytest.fixture
def postgresql(server):
    with driver.connect(server, autocommit=True) as connection:
        yield Database(server, connection)


@pytest.fixture
def sqlite(tmp_path):
    with closing(
        sqlite3.connect(path := tmp_path / "a #1?.db", isolation_level=None)
    ) as connection:
        yield Database(path, connection)


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def fetched(monkeypatch):
    """The size of each batch that a database has given."""
    sizes, rows = [], Session.rows

    def counted(*arguments):
        for batch in rows(*arguments):
            sizes.append(len(batch))
            yield batch

    monkeypatch.setattr(Session, "rows", counted)
    return sizes


def test_a_query_gives_the_report_of_its_rows(database):
    database.insert(rows_of(LOG))
    options = {"every": "1d", "window": 300, "retention": "5d", "segment": "shop"}
    query = "SELECT * FROM log -- it's not :since\nORDER BY score;"
    assert_same(se.evaluate(database.address, query=query, **options), se.evaluate(LOG, **options))


def test_labels_come_from_the_same_database_or_from_their_own(database):
    database.insert(rows_of(LOG))
    queries = {"query": "SELECT id, score FROM log", "labels_query": "SELECT id, label FROM log"}
    rows = LOG.select(["id", "score"])
    expected = se.evaluate(rows, labels=LOG.select(["id", "label"]))
    assert_same(se.evaluate(database.address, **queries), expected)
    own = {"labels": database.address, "labels_query": queries["labels_query"]}
    assert_same(se.evaluate(rows, **own), expected)


def test_a_backtest_reads_a_query(database):
    database.insert(rows_of(LOG))
    policy = se.Policy(block=0.7)
    assert_same(se.backtest(database.address, policy, query=NEW_ROWS), se.backtest(LOG, policy))


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM log",
        "DELETE FROM log RETURNING *",
        "SELECT * FROM log; DELETE FROM log",
        "SELECT * FROM log) AS rows; COMMIT; DELETE FROM log; COMMIT; SELECT * FROM (SELECT 1",
        "WITH gone AS (DELETE FROM log RETURNING *) SELECT * FROM gone",
    ],
)
def test_a_query_cannot_write(database, query):
    database.insert(rows_of(LOG.slice(0, 10)))
    with pytest.raises(ValueError):
        se.evaluate(database.address, query=query, score="absent")
    assert database.execute("SELECT count(*) FROM log").fetchall() == [(10,)]


def test_nor_can_a_function_that_it_calls(postgresql):
    body = "DELETE FROM log; SELECT 0.5"
    postgresql.execute(f"CREATE FUNCTION wipe() RETURNS float AS '{body}' LANGUAGE sql")
    with pytest.raises(ValueError, match="read-only transaction"):
        se.evaluate(postgresql.address, query="SELECT wipe() AS score, 1 AS label")


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("SELECT * FROM absent", 'no such table: absent|"absent" does not exist'),
        ("SELECT * FROM log", "nothing to evaluate"),
        (None, "say what to read with query="),
    ],
)
def test_a_query_that_gives_nothing_says_why(database, query, message):
    with pytest.raises(ValueError, match=message):
        se.evaluate(database.address, query=query)


def test_a_query_that_fails_half_way_gives_no_report(postgresql):
    query = "SELECT 1.0 / (n - 50000) AS score, n % 2 AS label FROM generate_series(1, 60000) n"
    with pytest.raises(ValueError, match="division by zero"):
        se.evaluate(postgresql.address, query=query)


def test_the_types_of_postgresql(postgresql):
    postgresql.execute("CREATE TYPE channel AS ENUM ('web')")
    query = """
        SELECT md5(n::text)::uuid AS id, (n / 4.0)::numeric(5, 2) AS score, 7.5::numeric AS amount,
            '2025-01-01 12:00+02'::timestamptz AS time, 'web'::channel AS channel
        FROM generate_series(1, 2) n"""
    labels = "SELECT md5(n::text)::uuid::text AS id, n = 1 AS label FROM generate_series(1, 2) n"
    options = {"segment": "channel", "cost": se.Cost(fn="amount", fp=0), "timezone": "Asia/Tokyo"}
    report = se.evaluate(postgresql.address, query=query, labels_query=labels, **options)
    assert (report.segments["web"].n, report.overall.total_cost) == (2, 7.5)
    assert report.newest_time.isoformat() == "2025-01-01T19:00:00+09:00"


def test_the_only_table_of_a_sqlite_file_needs_no_query(sqlite, run):
    sqlite.insert(rows_of(LOG))
    assert "Its tables are: 'log', 'labels'" in run("evaluate", sqlite.address).err
    sqlite.execute("DROP TABLE labels")
    before = sqlite.address.read_bytes()
    assert run("evaluate --json", sqlite.address).report["overall"]["n"] == len(LOG)
    assert sqlite.address.read_bytes() == before
    assert "would overwrite" in run("evaluate", sqlite.address, "--save", sqlite.address).err


@pytest.mark.parametrize("at", [3, 1_500, 40_000])
def test_a_column_of_sqlite_may_change_its_type_at_any_row(sqlite, at):
    sqlite.execute("CREATE TABLE loose (score, label, amount)")
    rows = [(0, None, 1)] * at + [
        (0.123456789012, "fraud", 1_234_567.89),
        (0.123456789, "legit", "$5"),
    ]
    rows += [(0, None, 1)] * 40_000 + [(0.2, "fraud", 0.123456789)]
    sqlite.execute("BEGIN")
    for row in rows:
        sqlite.execute("INSERT INTO loose VALUES (?, ?, ?)", row)
    sqlite.execute("COMMIT")
    report = se.evaluate(sqlite.address, query="SELECT * FROM loose", cost=se.Cost(fn="amount"))
    assert (report.rows.read, report.overall.n, report.overall.roc_auc) == (len(rows), 3, 1)
    assert report.overall.total_cost == pytest.approx(1_234_567.89 + 0.123456789, rel=1e-14)


def test_a_query_needs_a_database_and_the_extra(sqlite, monkeypatch):
    with pytest.raises(ValueError, match="query= needs a database"):
        se.evaluate(LOG, query="SELECT 1")
    monkeypatch.setitem(sys.modules, "adbc_driver_manager", None)
    with pytest.raises(ImportError, match=r"streameval\[database\]"):
        se.evaluate(sqlite.address)


# Passwords


def test_a_password_may_come_from_the_environment(postgresql, monkeypatch):
    postgresql.insert(rows_of(LOG))
    url = postgresql.address.replace(":" + quote(postgres.PASSWORD, safe=""), "")
    monkeypatch.setenv("PGPASSWORD", postgres.PASSWORD)
    assert se.evaluate(url, query=NEW_ROWS).overall.n == len(LOG)


def test_a_password_is_in_no_output_and_no_state(postgresql, run, tmp_path):
    postgresql.insert(rows_of(LOG))
    (tmp_path / "job.toml").write_text(f'query = "{NEW_ROWS}"')
    outputs = "--config job.toml --state state --html page.html --json"
    done = run("evaluate", postgresql.address, outputs)
    assert done.report["overall"]["n"] == len(LOG)
    assert "horse" not in done.out + done.err
    assert not any(b"horse" in file.read_bytes() for file in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("postgresql://analyst:horse@{place}", "password authentication failed"),
        ("postgresql://analyst@{place}?password=horse", "password authentication failed"),
        ("postgresql://analyst@{place}?password=a&horse", "percent-encode"),
        ("postgresql://analyst:a@horse@{place}", "percent-encode"),
        ("postgresql://analyst:horse/a@{place}", "percent-encode"),
        ("postgresql://analyst:horse%zz@{place}", "percent-encode"),
        ("mysql://analyst:horse@{place}", "mysql:// cannot be read"),
        ("jdbc:postgresql://{place}?password=horse", "cannot be read"),
        ("postgresql:/analyst:horse@{place}", "--query needs a database"),
    ],
)
def test_a_password_is_in_no_error(server, run, url, message):
    done = run("evaluate --query SELECT", url.format(place=server.rpartition("@")[2]))
    assert done.status == 2 and message in done.err
    assert "horse" not in done.err


@pytest.mark.parametrize("command", ["merge", "evaluate log.csv --config"])
@pytest.mark.parametrize("rest", ["analyst:a@horse@127.0.0.1/db", "127.0.0.1/db?password=horse"])
def test_a_url_in_place_of_a_file_does_not_show_its_password(run, command, rest):
    done = run(command, "postgresql://" + rest)
    assert done.status == 2 and "127.0.0.1/db" in done.err
    assert "horse" not in done.err


# A daily job


def row(id, hours, label=0):
    return id, START + timedelta(hours=hours), 0.9 if id % 2 else 0.1, label, "a"


def test_a_daily_job_fetches_just_the_new_rows(database, tmp_path, fetched):
    options = {"every": "1d", "retention": "10d", "max_bins": None}
    for day in LOG.to_batches(750):
        database.insert(rows_of(day))
        report = se.evaluate(database.address, query=NEW_ROWS, state=tmp_path / "state", **options)
    assert sum(fetched) == len(LOG) + 3  # each later run has the newest row of the last again
    assert report.overall == se.evaluate(LOG, **options).overall


@pytest.mark.parametrize("timezone", ["UTC", "America/Los_Angeles", "Asia/Tokyo"])
@pytest.mark.parametrize(
    ("hours_late", "most"), [(0, 3), (0.5, 4), (20, 27), (100, 171), (900, 963)]
)
def test_a_daily_job_loses_no_late_row(database, tmp_path, fetched, hours_late, most, timezone):
    options = {"query": NEW_ROWS, "state": tmp_path / "state", "retention": "40d"}
    database.insert(row(hour, hour, hour % 2) for hour in range(1_001))
    se.evaluate(database.address, timezone=timezone, **options)
    database.insert([row(2_000, 1_001), row(2_001, 1_000 - hours_late)])
    fetched.clear()
    report = se.evaluate(database.address, **options)
    assert (report.overall.n, report.rows.too_late) == (1_003, 0)
    assert sum(fetched) <= most


def test_nor_one_whose_transaction_was_open_during_a_run(postgresql, tmp_path, monkeypatch):
    options = {"query": NEW_ROWS, "state": tmp_path / "state"}
    postgresql.insert(row(hour, hour, hour % 2) for hour in range(100))
    with driver.connect(postgresql.address) as writer:
        writer.execute(insertion([row(500, 50)]))
        counts = Session.counts
        monkeypatch.setattr(Session, "counts", lambda *given: writer.commit() or counts(*given))
        assert se.evaluate(postgresql.address, **options).overall.n == 100
        assert se.evaluate(postgresql.address, **options).overall.n == 101


def test_nor_a_label_that_is_set_in_place_or_dated_back(database, tmp_path):
    database.insert(row(hour, hour, hour % 2) for hour in range(400))
    database.insert([(1, START + timedelta(hours=399))], "labels")
    in_place = {"query": NEW_ROWS, "state": tmp_path / "in place"}
    apart = {"query": NEW_ROWS, "state": tmp_path / "apart", "silence": "negative"}
    apart["labels_query"] = "SELECT * FROM labels WHERE label_time >= :since"

    def positives():
        return [se.evaluate(database.address, **job).overall.positives for job in (in_place, apart)]

    assert positives() == [200, 1]
    database.execute("UPDATE log SET label = 1 WHERE id = 10")
    database.insert([(10, START + timedelta(hours=300))], "labels")
    assert positives() == positives() == [201, 2]


LABELS_APART = {
    "query": "SELECT id, time, score FROM log WHERE time >= :since",
    "labels_query": "SELECT * FROM labels WHERE label_time >= :since",
    "silence": "negative",
    "retention": "10d",
}


@pytest.mark.parametrize("replace", [False, True])
def test_a_label_that_is_fetched_again_is_not_unmatched(database, tmp_path, replace):
    options = LABELS_APART | {"state": tmp_path / "state"}
    database.insert(row(hour, hour) for hour in range(400))
    labels = [(id, START + timedelta(hours=id + 200)) for id in (10, 101, 199, 190)]
    database.insert([*labels[:3], (999, labels[0][1])], "labels")
    assert se.evaluate(database.address, **options).rows.labels_unmatched == 1
    database.insert([labels[3], (170, labels[0][1])], "labels")
    report = se.evaluate(database.address, replace=replace, **options)
    assert (report.overall.positives, report.rows.labels_unmatched) == (5, 1)


@pytest.mark.parametrize("runs_between", [0, 2])
def test_a_late_label_finds_a_prediction_that_is_later_still(database, tmp_path, runs_between):
    options = LABELS_APART | {"state": tmp_path / "state"}
    database.insert(row(hour, hour) for hour in range(400))
    database.insert([(399, START + timedelta(hours=399))], "labels")
    se.evaluate(database.address, **options)
    database.insert([(500, START + timedelta(hours=250))], "labels")
    for _ in range(runs_between):
        se.evaluate(database.address, **options)
    database.insert([row(500, 250)])
    assert se.evaluate(database.address, **options).overall.positives == 2


def test_since_serves_a_column_of_seconds(database, tmp_path, fetched):
    is_remote = isinstance(database.address, str)
    seconds = "extract(epoch FROM {})" if is_remote else "unixepoch({})"
    rows = f"SELECT id, score, label, {seconds.format('time')} AS time FROM log"
    query = f"SELECT * FROM ({rows}) AS log WHERE time >= {seconds.format(':since')}"
    for first in (0, 50):
        database.insert(row(hour, hour, hour % 2) for hour in range(first, first + 50))
        report = se.evaluate(database.address, query=query, state=tmp_path / "state")
    assert (report.overall.n, sum(fetched)) == (100, 101)


def test_a_job_that_fetches_rows_again_needs_ids(database, tmp_path):
    database.insert([row(1, 1, 1), row(2, 2)])
    with pytest.raises(ValueError, match="needs ids"):
        se.evaluate(database.address, query=NEW_ROWS, state=tmp_path / "state", id="")
    assert not (tmp_path / "state").exists()


def test_a_label_within_a_column_cannot_show_its_changes(database, tmp_path):
    database.insert([row(1, 1, 1), row(2, 2)])
    query = NEW_ROWS.replace("*", "id, time, score, '[' || label || ']' AS outcome")
    with pytest.raises(ValueError, match=r"select 'outcome\.0' as a column of its own"):
        se.evaluate(database.address, query=query, state=tmp_path / "state", label="outcome.0")
