"""The classic melt and filters in pandas, and nothing else: `pandas_melt.py FOLDER OUT.parquet`."""

import sys
from pathlib import Path

import pandas as pd

SHARED = ["QUOTE_DATE", "EXPIRE_DATE", "UNDERLYING_LAST", "STRIKE", "DTE"]
NEEDED = [*SHARED, "C_BID", "C_ASK", "C_IV", "P_BID", "P_ASK", "P_IV"]

sides = []
for path in sorted(Path(sys.argv[1]).glob("*.parquet")):
    rows = pd.read_parquet(path, columns=[f"[{name}]" for name in NEEDED])
    rows.columns = rows.columns.str.strip(" []")
    for side, sign in (("C", 1), ("P", -1)):
        bid, ask, iv = rows[f"{side}_BID"], rows[f"{side}_ASK"], rows[f"{side}_IV"]
        is_outside = rows.STRIKE > rows.UNDERLYING_LAST if sign > 0 else rows.STRIKE < rows.UNDERLYING_LAST
        kept = is_outside & rows.DTE.between(7, 365) & (bid > 0) & (3 * ask <= 5 * bid) & iv.between(0.03, 2)
        sides.append(rows.loc[kept, SHARED].assign(right=side, bid=bid[kept], ask=ask[kept], iv=iv[kept]))
pd.concat(sides).to_parquet(sys.argv[2])
