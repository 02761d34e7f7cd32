"""Market series: reading them, when they are known, and fetching them."""

import datetime as dt
import io
import threading
import zipfile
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
    with pytest.raises(DataError, match="--remove vix"):
        volcli.load_market("mine.csv", name="vix")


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
        "Output.aspx": server["FRB_H15.csv"],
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
    with pytest.raises(DataError, match="--remove vix"):
        load(2)
    assert known("vix", 13) == [20.2]
