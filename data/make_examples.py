"""Writes data/examples: one simulated day in each of several vendors' layouts."""

import datetime as dt
import json
from pathlib import Path

import numpy as np
import polars as pl

from volcli import Contracts, option_price

FOLDER = Path(__file__).parent / "examples"
DAY, SPOT, RATE, SYMBOL = dt.date(2023, 3, 14), 100.0, 0.04, "SIM"
EXPIRIES = [dt.date(2023, 3, 31), dt.date(2023, 4, 21), dt.date(2023, 6, 16)]


def simulated_chain() -> pl.DataFrame:
    terms = pl.DataFrame({"expiry": EXPIRIES}).join(pl.DataFrame({"strike": np.arange(88.0, 111, 2)}), how="cross")
    chain = terms.join(pl.DataFrame({"right": ["call", "put"]}), how="cross").sort("expiry", "strike", "right")
    tau = (chain["expiry"] - DAY).dt.total_days().to_numpy() / 365
    x = np.log(chain["strike"].to_numpy() / SPOT)
    vols = (0.3 - 0.25 * x + 0.8 * x**2).round(4)
    prices = option_price(Contracts(chain["strike"], tau, chain["right"], SPOT, rate=RATE, american=True), vols)
    letter = pl.col("right").str.head(1).str.to_uppercase()
    thousandths = (1000 * pl.col("strike")).cast(pl.Int64)
    return chain.with_columns(
        bid=(prices - 0.015).clip(0).round(2),
        ask=(prices + 0.015).round(2),
        iv=vols,
        letter=letter,
        thousandths=thousandths,
        occ=SYMBOL + pl.col("expiry").dt.strftime("%y%m%d") + letter + thousandths.cast(pl.String).str.zfill(8),
    )


def main() -> None:
    chain, day, spot = simulated_chain(), pl.lit(DAY), pl.lit(SPOT)
    wide = chain.filter(right="call").join(chain.filter(right="put"), on=["expiry", "strike"], suffix="_put")
    wide = wide.sort("expiry", "strike")
    optionsdx = {"QUOTE_DATE": day, "UNDERLYING_LAST": spot, "EXPIRE_DATE": "expiry", "STRIKE": "strike"}
    for side, suffix in (("C", ""), ("P", "_put")):
        optionsdx |= {f"{side}_{name.upper()}": name + suffix for name in ("bid", "ask", "iv")}
    tables = {
        "long": chain.select(day.alias("date"), "expiry", "strike", "right", "bid", "ask", "iv", spot=spot),
        "optionsdx": wide.select(**{f"[{name}]": column for name, column in optionsdx.items()}),
        "optionmetrics": chain.select(
            date=day, exdate="expiry", cp_flag="letter", strike_price="thousandths", best_bid="bid", best_offer="ask"
        ),
        "yfinance": chain.select("strike", "bid", "ask", contractSymbol="occ", impliedVolatility="iv"),
        "grid": chain.filter(right="put").select(
            "iv", date=day, spot=spot, days=(pl.col("expiry") - day).dt.total_days(), moneyness=pl.col("strike") / SPOT
        ),
        "closes": pl.DataFrame({"Date": [DAY], "Close": [SPOT]}),
        "dividends": pl.DataFrame({"Date": [dt.date(2023, 9, 15)], "Dividend": [0.5]}),
    }
    for name, table in tables.items():
        table.write_csv(FOLDER / f"simulated_{name}.csv")

    rows = wide.select(
        pl.col("expiry").dt.strftime("%a %b %d %Y"), "occ", "bid", "ask", "strike", r"^(occ|bid|ask)_put$"
    )
    rows = rows.select("expiry", "occ", "bid", "ask", "strike", "occ_put", "bid_put", "ask_put")
    title = f'Simulated,Last: {SPOT}\n"Date: {DAY:%B %d, %Y} at 4:15 PM EDT"\n'
    header = "Expiration Date,Calls,Bid,Ask,Strike,Puts,Bid,Ask\n"
    (FOLDER / "simulated_cboe_table.csv").write_text(title + header + rows.write_csv(include_header=False))
    options = chain.select("bid", "ask", "iv", option="occ").to_dicts()
    reply = {
        "data": {"options": options, "symbol": SYMBOL, "current_price": SPOT, "last_trade_time": f"{DAY}T16:00:00"}
    }
    (FOLDER / "simulated_cboe.json").write_text(json.dumps(reply) + "\n")


if __name__ == "__main__":
    main()
