"""Market series: reading them, when they are known, and fetching them."""

import datetime as dt
import gzip
import io
import socket
import socketserver
import threading
import zipfile
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import polars as pl
import pytest

import volcli
from chains import black_chain
from volcli import DataError
from volcli.ingest.downloads import kaggle
from volcli.ingest.downloads import series as fetching
from volcli.market.series import as_known_on
from volcli.store.series import load_series

FILES = {
    "VIX_History.csv": "DATE,OPEN,HIGH,LOW,CLOSE\n01/12/2023,1,1,1,18.8\n01/13/2023,1,1,1,18.4\n",
    "fsi.csv": "Date,OFR FSI,Credit,Funding\n2023-01-11,0,0.1,0\n2023-01-12,0,0.2,0\n2023-01-13,0,0.3,0\n",
    "nfci-data-series-csv.csv": "Friday_of_Week,NFCI,Credit\n01/06/2023,-0.2,9\n01/13/2023,-0.3,9\n",
    "FRB_H15.csv": '"Unit:","Percent"\n"Time Period","RIFLGFCM03_N.B"\n2023-01-12,4.6\n2023-01-13,4.7\n2023-01-16,ND\n',
}


def known(name, *days):
    return as_known_on(pl.Series([dt.date(2023, 1, day) for day in days]), load_series(), [name])[name].to_list()


def test_each_series_is_known_only_from_when_it_was_public():
    """The 16th is a holiday."""
    for name, text in FILES.items():
        Path(name).write_text(text)
    volcli.load_market(list(FILES))
    assert known("vix", 11, 12, 13, 17) == [None, 18.8, 18.4, None]
    assert known("yield_3m", 12, 13, 17) == [None, 4.6, 4.7]
    assert known("credit", 12, 13, 17, 18) == [None, 0.1, 0.2, 0.3]
    assert known("nfci", 10, 11, 18, 19) == [None, -0.2, -0.2, -0.3]


def test_an_index_stands_in_on_a_holiday_and_never_on_a_session():
    for later in ("", "01/18/2023,1,1,1,20\n"):
        Path("VIX_History.csv").write_text(FILES["VIX_History.csv"] + later)
        volcli.load_market("VIX_History.csv")
        assert known("vix", 14, 16, 17) == [18.4, 18.4, None]


def test_a_users_own_file_in_an_ordinary_form():
    Path("mine.csv").write_text("My spread\n\nDATE;Wert\n12.01.2023;1,5\n13.01.2023;1.234,5\n")
    with pytest.raises(DataError, match="name='vix'"):
        volcli.load_market("mine.csv")
    volcli.load_market("mine.csv", name="spread", lag=0)
    assert known("spread", 12, 13) == [1.5, 1234.5]
    assert volcli.remove_series(["spread"]).series.is_empty()


def test_the_command_names_its_own_flag_and_what_it_passed_over(cli):
    Path("market").mkdir()
    Path("market/mine.csv").write_text("date,value\n2023-01-12,1\n")
    assert "--as vix" in cli("data", "market", "market").err
    Path("market/VIX_History.csv").write_text(FILES["VIX_History.csv"])
    assert "mine.csv" in cli("data", "market", "market").out


def test_one_bad_file_stores_none():
    Path("vix.csv").write_text(FILES["VIX_History.csv"])
    Path("vix3m.csv").write_text("date,value\n2023-01-12,0.21\n")
    with pytest.raises(DataError, match="in percent"):
        volcli.load_market(["vix.csv", "vix3m.csv"])
    assert volcli.market_series().series.is_empty()


@pytest.mark.parametrize("text", ["Date,3 Mo,1 Yr\n2023-03-10,0.0501,0.049\n", "Date,10 Yr\n2023-03-10,0.04\n"])
def test_yields_as_decimals_are_refused_and_low_ones_are_not(text):
    Path("yields.csv").write_text(text)
    with pytest.raises(DataError, match="look like decimals"):
        volcli.load_market("yields.csv")
    Path("yields.csv").write_text("Date,3 Mo,1 Yr\n2021-05-20,0.01,0.05\n")
    assert len(volcli.load_market("yields.csv").series) == 2


def test_a_named_file_is_merged_unless_it_contradicts_the_series():
    for days, value in ((range(9, 14), 18), ([17], 19)):
        Path("mine.csv").write_text("date,value\n" + "".join(f"2023-01-{day:02},{value}\n" for day in days))
        volcli.load_market("mine.csv", name="vix")
    assert known("vix", 9, 17) == [18, 19]
    load_series().select("date", 3 * pl.col("value")).write_csv("mine.csv")
    with pytest.raises(DataError, match="remove='vix'"):
        volcli.load_market("mine.csv", name="vix")


@pytest.mark.parametrize("days", [("01/05/2027", "01/04/2027"), ("2027-01-05", "2027-01-04")])
def test_the_treasurys_file_of_early_january(days):
    Path("yields.csv").write_text('Date,"1 Mo","1.5 Month","1 Yr"\n' + "".join(f"{day},4.1,4.1,4.1\n" for day in days))
    assert set(volcli.load_market("yields.csv").series["first"]) == {dt.date(2027, 1, 4)}


def test_the_treasurys_file_saved_again_with_the_day_first_is_in_doubt():
    Path("yields.csv").write_text("Date,1 Mo\n05/01/2027,4.1\n04/01/2027,4.1\n")
    with pytest.raises(DataError, match="day or the month first"):
        volcli.load_market("yields.csv")


def test_a_folder_of_series_names_what_else_it_holds():
    Path("market").mkdir()
    Path("market/VIX_History.csv").write_text(FILES["VIX_History.csv"])
    Path("market/mine.csv").write_text("date,value\n2023-01-12,1\n")
    loaded = volcli.load_market("market")
    assert loaded.series["name"].to_list() == ["vix"]
    assert "mine.csv" in loaded.notes[0]


@dataclass
class Unframed:
    """A reply without a length, which ends when the connection does."""

    body: bytes
    encoding: str = "identity"


@pytest.fixture
def server(monkeypatch):
    """Answers each path with the next of its replies, and then keeps to the last."""
    replies, released = {}, threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            queue = next((queue for name, queue in replies.items() if name in self.path), [404])
            reply = queue.pop(0) if len(queue) > 1 else queue[0]
            if reply == "silence":
                released.wait(60)
                return
            if callable(reply):
                reply = reply(self.path)
            if isinstance(reply, Unframed):
                self.send_response(200)
                self.send_header("Content-Encoding", reply.encoding)
                self.end_headers()
                self.wfile.write(reply.body)
                return
            body = {"cut": b"DATE,CLOSE\n01/13/2023,1", "empty": b"", "page": b"<html>Sorry</html>"}.get(reply, reply)
            self.send_response(reply if isinstance(reply, int) else 200)
            body = b"" if isinstance(reply, int) else body
            self.send_header("Content-Length", str(len(body) + 100 * (reply == "cut")))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{httpd.server_port}"
        monkeypatch.setenv("VOLCLI_MIRROR", address)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("KAGGLEHUB_CACHE", str(Path("kaggle").resolve()))
        monkeypatch.setattr("kagglesdk.kaggle_http_client.get_endpoint", lambda _: address)
        monkeypatch.setattr(fetching, "_FIRST_PAUSE_SECONDS", 0)
        yield replies
        released.set()
        httpd.shutdown()


def test_fetching_the_real_files(server, real, cli):
    server.update({path.name: [path.read_bytes()] for path in (real / "market").iterdir()})
    server |= {
        "daily-treasury-rates.csv": server["daily-treasury-rates_2021_2025.csv"],
    }
    result = cli("data", "fetch", "market", "--json").json
    assert (result["missing"], result["failed"]) == ([], [])
    assert any("personal use" in line for line in result["terms"])


@pytest.mark.parametrize("fault", [503, "cut", "empty", "page"])
def test_a_passing_fault_is_retried_and_a_lasting_one_stores_nothing(server, fault):
    server |= {"/VIX_History": [fault, FILES["VIX_History.csv"].encode()], "/VIX3M_History": [fault]}
    result = volcli.fetch_market()
    assert result.series["name"].to_list() == ["vix"]
    assert any("VIX3M_History.csv could not be fetched" in line for line in result.failed)


def history(first, last, step=1):
    days = pl.date_range(first, last, eager=True)[::step]
    return "".join(f"{day:%m/%d/%Y},18.25,18.25\n" for day in days if day.weekday() < 5).encode()


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
def test_a_cut_reply_without_a_length_is_never_stored(server, encoding):
    today = dt.date.today()
    body = b"DATE,OPEN,CLOSE\n" + history(today - dt.timedelta(2000), today)
    body = gzip.compress(body) if encoding == "gzip" else body
    server["fsi.csv"] = [FILES["fsi.csv"].encode()]

    def fetch(reply):
        server["/VIX_History"] = [Unframed(reply, encoding)]
        failed = volcli.fetch_market().failed
        return any("VIX_History.csv could not be fetched: the reply is cut short" in line for line in failed)

    for cut in range(len(body) // 2, len(body) // 2 + 24, 4):
        assert fetch(body[:cut])
    assert "vix" not in load_series()["series"]
    assert not fetch(body)
    stored = load_series()
    assert stored.filter(series="vix")["date"].max() > today - dt.timedelta(3)
    assert fetch(body[:-230])
    assert load_series().equals(stored)


@pytest.mark.parametrize("day", [1, 4])
@pytest.mark.parametrize("nothing_yet", [b"", b"Date,3 Mo,1 Yr\n", 404])
def test_yields_come_by_year_in_january_too_and_only_once(server, monkeypatch, day, nothing_yet):
    class January(dt.date):
        @classmethod
        def today(cls):
            return dt.date(2027, 1, day)

    def yearly(path):
        years.append(year := int(path.split("/")[-2]))
        rows = history(dt.date(year, 1, 2), min(dt.date(year, 12, 31), January.today()), -1)
        return b"Date,3 Mo,1 Yr\n" + rows if rows else nothing_yet

    years = []
    server["daily-treasury-rates.csv"] = [yearly]
    monkeypatch.setattr("volcli.api.data_fetch.dt", type("dt", (), {"date": January}))
    monkeypatch.setattr(fetching, "_FIRST_TREASURY_YEAR", 2022)
    result = volcli.fetch_market()
    last = dt.date(2027, 1, 4) if day == 4 else dt.date(2026, 12, 31)
    assert result.series.select("first", "last").row(0) == (dt.date(2022, 1, 3), last)
    assert not any("Treasury" in line for line in result.failed)
    years.clear()
    volcli.fetch_market()
    assert years == [2027, 2026]


def test_fetching_through_a_socks_proxy(server, monkeypatch):
    class Proxy(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(64)
            self.request.sendall(b"\5\0")
            ports.append(int.from_bytes(self.request.recv(64)[-2:]))
            self.request.sendall(b"\5\0\0\1" + bytes(6))
            with socket.create_connection(("127.0.0.1", ports[-1])) as onward:
                onward.sendall(self.request.recv(4096))
                while block := onward.recv(4096):
                    self.request.sendall(block)

    ports = []
    server["/VIX_History"] = [FILES["VIX_History.csv"].encode()]
    for name in ("no_proxy", "http_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        try:
            assert volcli.fetch_market().series["name"].to_list() == ["vix"]
        finally:
            proxy.shutdown()
    assert ports
    monkeypatch.setenv("ALL_PROXY", f"socks4://127.0.0.1:{proxy.server_address[1]}")
    with pytest.raises(DataError, match="proxy"):
        volcli.fetch_market()


def test_a_silent_server_times_out(server, monkeypatch, cli):
    server["/"] = ["silence"]
    monkeypatch.setattr(fetching, "_TIMEOUT", 0.02)
    outcome = cli("data", "fetch", "market")
    assert (outcome.code, "timed out" in outcome.err) == (1, True)


def test_fetching_the_kaggle_set(server, cli):
    archive, table = io.BytesIO(), io.BytesIO()
    black_chain().write_parquet(table)
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr("spy_eod_2023.parquet", table.getvalue())
    server["DownloadDataset"] = ["cut", archive.getvalue()]
    outcome = cli("data", "fetch", "spy", "--json")
    assert (outcome.json["dataset"], outcome.json["days"]) == ("spy", 1)
    assert "terms" in outcome.err


def test_a_stalled_kaggle_download_ends(server, monkeypatch):
    server["DownloadDataset"] = ["silence"]
    monkeypatch.setattr(kaggle, "STALL_SECONDS", 0.3)
    with pytest.raises(DataError, match="nothing arrived"):
        volcli.fetch_spy()


def test_two_values_for_a_day_conflict_whatever_the_series_is_called():
    Path("own.csv").write_text("date,value\n2023-01-12,1\n2023-01-12,2\n")
    with pytest.raises(DataError, match="two different values"):
        volcli.load_market("own.csv", name="amount", lag=0)


def test_a_publishers_file_may_revise_a_series_but_not_contradict_it():
    def load(scale):
        rows = "".join(f"01/{day:02}/2023,{20 * scale}\n" for day in range(9, 14))
        Path("VIX_History.csv").write_text(f"DATE,CLOSE\n{rows}")
        volcli.load_market("VIX_History.csv")

    load(1)
    load(1.01)
    with pytest.raises(DataError, match="remove='vix'"):
        load(2)
    assert known("vix", 13) == [20.2]
