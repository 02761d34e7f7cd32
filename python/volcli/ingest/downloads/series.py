"""Downloads of the market series from their publishers."""

import datetime as dt
import os
from dataclasses import dataclass
from pathlib import Path

import httpx

from volcli import _core
from volcli.core.errors import DataError
from volcli.core.watch import Watch
from volcli.market.series import INDICES

ATTEMPTS = 3
MOST_BYTES = 2**26
_TIMEOUT = httpx.Timeout(30, connect=10)
_FIRST_PAUSE_SECONDS = 0.5
_WORTH_RETRYING = (408, 425, 429, 500, 502, 503, 504)

TERMS = {
    "Cboe": "Cboe's index histories are for personal use only: do not pass them on.",
    "Federal Reserve": "The Federal Reserve's H.15 yields are US government data.",
    "US Treasury": "The Treasury's yield curve is US government data.",
    "Chicago Fed": "The Chicago Fed's NFCI is under its terms at chicagofed.org, and is revised after publication.",
    "OFR": "The Office of Financial Research's stress index is US government data; credit the OFR.",
}


@dataclass(frozen=True)
class Source:
    publisher: str
    file: str
    host: str
    path: str

    @property
    def url(self) -> str:
        """`VOLCLI_MIRROR` replaces every publisher's host, for a site that keeps its own copies."""
        return os.environ.get("VOLCLI_MIRROR", f"https://{self.host}").rstrip("/") + self.path


def market_sources(today: dt.date) -> list[Source]:
    h15 = (
        "rel=H15&series=bf17364827e38702b42a58cf8eaa3f78&lastobs=&from=&to=&filetype=csv&"
        "label=include&layout=seriescolumn&type=package"
    )
    curve = (
        "/resource-center/data-chart-center/interest-rates/daily-treasury-rates.csv/{0}/all?"
        "type=daily_treasury_yield_curve&field_tdr_date_value={0}&page&_format=csv"
    )
    # In a year's first days the Treasury's file for it is still empty.
    year = (today - dt.timedelta(days=5)).year
    return [
        *(
            Source(
                "Cboe",
                f"{name}_History.csv",
                "cdn-api.cboe.com",
                f"/api/global/us_indices/daily_prices/{name}_History.csv",
            )
            for name in map(str.upper, INDICES)
        ),
        Source("Federal Reserve", "FRB_H15.csv", "www.federalreserve.gov", f"/datadownload/Output.aspx?{h15}"),
        Source("US Treasury", "daily-treasury-rates.csv", "home.treasury.gov", curve.format(year)),
        Source("Chicago Fed", "nfci-data-series-csv.csv", "api.data.chicagofed.org", "/NFCI/nfci-data-series-csv.csv"),
        Source("OFR", "fsi.csv", "www.financialresearch.gov", "/financial-stress-index/data/fsi.csv"),
    ]


def new_client() -> httpx.Client:
    return httpx.Client(timeout=_TIMEOUT, follow_redirects=True, headers={"User-Agent": f"volcli/{_core.VERSION}"})


def download(client: httpx.Client, source: Source, target: Path, watch: Watch) -> None:
    for attempt in range(ATTEMPTS):
        watch.cancel.wait(attempt and _FIRST_PAUSE_SECONDS * 2**attempt)
        problem, worth_retrying = _attempt(client, source, target, watch)
        if problem is None:
            return
        if not worth_retrying:
            break
    raise DataError(
        f"{source.publisher}'s {source.file} could not be fetched: {problem}.",
        f"Try later, or save {source.url} with a browser and load it with `volcli data market`.",
    )


def _attempt(client: httpx.Client, source: Source, target: Path, watch: Watch) -> tuple[str | None, bool]:
    try:
        with client.stream("GET", source.url) as reply:
            if reply.status_code != httpx.codes.OK:
                return f"the server answered {reply.status_code}", reply.status_code in _WORTH_RETRYING
            content, length = bytearray(), reply.headers.get("Content-Length", "")
            for block in reply.iter_bytes():
                content += block
                watch.report(
                    f"Fetching {source.file}", reply.num_bytes_downloaded, int(length) if length.isdecimal() else None
                )
                if len(content) > MOST_BYTES:
                    return "the reply is far too large", False
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return str(error).rstrip(".") or type(error).__name__, True
    if not content.strip() or content.lstrip().startswith(b"<"):
        return "the reply is a web page, not a table" if content.strip() else "the reply is empty", True
    # Without a length or chunks, a cut connection looks like the end, and the last number could be cut short.
    if not length and "Transfer-Encoding" not in reply.headers and reply.http_version.startswith("HTTP/1"):
        del content[content.rfind(b"\n") + 1 :]
    target.write_bytes(content)
    return None, False
