"""Downloads of the market series from their publishers."""

import datetime as dt
import gzip
import io
import os
import zlib
from dataclasses import dataclass
from pathlib import Path

import httpx
import polars as pl
import socksio

from volcli import _core
from volcli.core.errors import DataError
from volcli.core.watch import Watch
from volcli.ingest.series import read_series
from volcli.market.series import INDICES, TENORS

ATTEMPTS = 3
MOST_BYTES = 2**26
"""The bytes of a downloaded series."""
_TIMEOUT = httpx.Timeout(30, connect=10)
_FIRST_PAUSE_SECONDS = 0.5
_WORTH_RETRYING = (408, 425, 429, 500, 502, 503, 504)
_CUT, _TOO_LARGE = "the reply is cut short", "the reply is far too large"
_FIRST_TREASURY_YEAR = 1990
_LEAST_DAYS_OF_A_YEAR = 245
_NEW_YEAR = dt.timedelta(days=5)
"""The time from the start of a year within which the bond market first opens."""
_LONGEST_LAG = dt.timedelta(days=550)
"""How old the last value may be in a history that nothing else shows to be whole. A mirror can be well behind."""

TERMS = {
    "Cboe": "Cboe's index histories are for personal use only: do not pass them on.",
    "US Treasury": "The Treasury's yield curve is US government data.",
    "Chicago Fed": "The Chicago Fed's NFCI is under its terms at chicagofed.org, and is revised after publication.",
    "OFR": "The Office of Financial Research's stress index is US government data; credit the OFR.",
}


@dataclass
class _Fault(Exception):
    """The failure of one attempt."""

    problem: str
    may_pass: bool = True
    status: int | None = None


@dataclass(frozen=True)
class Source:
    """A publisher's file."""

    publisher: str
    file: str
    host: str
    path: str
    year: int | None = None
    """The year that it holds, if not the whole history."""

    @property
    def url(self) -> str:
        """Its address. `VOLCLI_MIRROR` replaces every publisher's host, for a site that keeps its own copies."""
        return os.environ.get("VOLCLI_MIRROR", f"https://{self.host}").rstrip("/") + self.path


def market_sources() -> list[Source]:
    """The files that each hold a series' whole history."""
    cboe = "/api/global/us_indices/daily_prices"
    return [
        *(
            Source("Cboe", f"{name}_History.csv", "cdn-api.cboe.com", f"{cboe}/{name}_History.csv")
            for name in map(str.upper, INDICES)
        ),
        Source("Chicago Fed", "nfci-data-series-csv.csv", "api.data.chicagofed.org", "/NFCI/nfci-data-series-csv.csv"),
        Source("OFR", "fsi.csv", "www.financialresearch.gov", "/financial-stress-index/data/fsi.csv"),
    ]


def treasury_sources(stored: pl.DataFrame, today: dt.date) -> list[Source]:
    """The Treasury's yearly files of yields, newest first, for the years that the stored series lack in part."""
    date = pl.col("date")
    by_year = stored.filter(pl.col("series").is_in(list(TENORS))).group_by(year=date.dt.year())
    years = by_year.agg(is_whole=(date.n_unique() >= _LEAST_DAYS_OF_A_YEAR) & (date.max().dt.ordinal_day() >= 363))
    whole = set(years.filter("is_whole")["year"]) - {today.year, (today - _NEW_YEAR).year}
    path = (
        "/resource-center/data-chart-center/interest-rates/daily-treasury-rates.csv/{0}/all?"
        "type=daily_treasury_yield_curve&field_tdr_date_value={0}&page&_format=csv"
    )
    return [
        Source("US Treasury", f"daily-treasury-rates-{year}.csv", "home.treasury.gov", path.format(year), year)
        for year in range(today.year, _FIRST_TREASURY_YEAR - 1, -1)
        if year not in whole
    ]


class Downloader:
    """One session with the publishers. `stored` is the series at hand, against which a cut reply shows."""

    def __init__(self, scratch: Path, stored: pl.DataFrame, today: dt.date, watch: Watch) -> None:
        self._scratch, self._stored, self._today, self._watch = scratch, stored, today, watch
        # Only gzip is asked for, since its last bytes prove that a reply is whole.
        headers = {"User-Agent": f"volcli/{_core.VERSION}", "Accept-Encoding": "gzip"}
        try:
            self._client = httpx.Client(timeout=_TIMEOUT, follow_redirects=True, headers=headers)
        except (ValueError, httpx.InvalidURL) as error:
            raise DataError(
                "The proxy that the environment names cannot be used.",
                "Give ALL_PROXY or HTTPS_PROXY an address that starts with http://, https:// or socks5://.",
            ) from error

    def close(self) -> None:
        self._client.close()

    def fetch(self, source: Source) -> list[pl.DataFrame]:
        """The series in a source's file, or none for a year that has no values yet."""
        for attempt in range(ATTEMPTS):
            if attempt:
                self._watch.cancel.wait(_FIRST_PAUSE_SECONDS * 2**attempt)
            try:
                return self._attempt(source)
            except _Fault as fault:
                problem = fault.problem
                if not fault.may_pass:
                    break
        raise DataError(
            f"{source.publisher}'s {source.file} could not be fetched: {problem}.",
            f"Try later, or save {source.url} with a browser and load it with `load_market()`.",
        )

    def _attempt(self, source: Source) -> list[pl.DataFrame]:
        is_new_year = source.year is not None and source.year > (self._today - _NEW_YEAR).year
        try:
            content, has_known_end = self._download(source)
        except _Fault as fault:
            if is_new_year and fault.status == httpx.codes.NOT_FOUND:
                return []
            raise
        lines = content.strip().splitlines()
        if content.lstrip().startswith(b"<"):
            raise _Fault("the reply is a web page, not a table")
        if len(lines) < 2:
            if is_new_year or (source.year and lines and has_known_end):
                return []
            raise _Fault("the reply is empty")
        if not has_known_end:
            if lines[-1].count(b",") < lines[-2].count(b","):
                raise _Fault(_CUT)
            # A last line without its end may have lost digits.
            content = content[: content.rfind(b"\n") + 1]
        (path := self._scratch / source.file).write_bytes(content)
        try:
            series = read_series(path, self._scratch, [])
        except DataError as error:
            raise _Fault(error.cause.replace(str(path), "it").rstrip("."), may_pass=False) from error
        if not has_known_end and not self._reaches_its_end(source, pl.concat(series)):
            raise _Fault(_CUT)
        return series

    def _download(self, source: Source) -> tuple[bytes, bool]:
        """The reply, and whether it marks its own end. If not, a cut connection looks like the end."""
        try:
            with self._client.stream("GET", source.url) as reply:
                if (status := reply.status_code) != httpx.codes.OK:
                    raise _Fault(f"the server answered {status}", status in _WORTH_RETRYING, status)
                content, length = bytearray(), reply.headers.get("Content-Length", "")
                for block in reply.iter_raw():
                    content += block
                    self._watch.report(
                        f"Fetching {source.file}", len(content), int(length) if length.isdecimal() else None
                    )
                    if len(content) > MOST_BYTES:
                        raise _Fault(_TOO_LARGE, may_pass=False)
        except (httpx.HTTPError, httpx.InvalidURL, socksio.SOCKSError) as error:
            raise _Fault(str(error).rstrip(".") or type(error).__name__) from error
        if "gzip" in reply.headers.get("Content-Encoding", ""):
            return _gunzipped(content), True
        return bytes(content), bool(length) or "Transfer-Encoding" in reply.headers

    def _reaches_its_end(self, source: Source, series: pl.DataFrame) -> bool:
        """Whether the dates go as far as the whole file's must. The Treasury's run backward, to early January."""
        dates = series["date"].sort()
        if source.year:
            return dates[0] <= dt.date(dates[0].year, 1, 1) + _NEW_YEAR
        known = self._stored.filter(pl.col("series").is_in(series["series"].unique().implode()))["date"]
        return dates[-1] >= max([self._today - _LONGEST_LAG, *known.sort().tail(2).head(1)])


def _gunzipped(content: bytearray) -> bytes:
    """A reply in gzip, unpacked here since httpx would accept one that is cut short."""
    try:
        with gzip.open(io.BytesIO(content)) as packed:
            plain = packed.read(MOST_BYTES + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise _Fault(_CUT) from error
    if len(plain) > MOST_BYTES:
        raise _Fault(_TOO_LARGE, may_pass=False)
    return plain
