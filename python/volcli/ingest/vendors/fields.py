"""The table of column meanings. A new vendor needs, at most, a new name here.

Names are compared without case or punctuation, and an earlier name wins over a later one.
"""

import re
from functools import lru_cache

SETTLEMENT_NAMES = (
    "settlementprice",
    "settlement",
    "settle",
    "settlepr",
    "pxsettle",
    "sttlmpric",
    "dsettle",
    "clspric",
    "settleprice",
    "結算價",
    "结算价",
)
"""The names of a mid that is an exchange's settlement or closing price."""

LAST_CHANGE_NAMES = ("biddate", "askdate", "quotetimeinlong", "lastquotelastupdated", "updated", "latestquotet")
"""The names of a stamp that tells when each quote last changed, and not when the chain was taken."""

NAMES: dict[str, tuple[str, ...]] = {
    field: tuple(names.split())
    for field, names in {
        # Beside a `bid_date`, as in Tradier's, `trade_date` is the time of the last trade.
        "date": "quotedatetime quotedate biddate askdate tradedate datadate date asofdate asof sessiondate traddt "
        "effectivedate datetime quotetimeinlong lastquotelastupdated quotetime quotetimestamp quotereadtime timestamp "
        "created quoteunixtime snapshottime tdate day underlyinglasttradetime underlyingdate tsrecv updated "
        "underlyingquoteregularmarkettime dt ts bizdt latestquotet underlyingtime underlyingtimestamp 交易日期 日期",
        "time": "quotetimehours quotereadtime timeofday msofday time quotetime quotetimestamp snapshottime timestamp "
        "datetime hour",
        "expiry": "expirygroup expiration expiry expirationdate expirydate expiredate expirdate exdate expdate "
        "maturitydate optionexpiration expires exp expireunix detailsexpirationdate expirydt optexpiredt "
        "fininstrmactlxprydt xprydt lasttradedateorcontractmonth expirationtimestamp matdt 契約到期日 到期日",
        "tau": "tau ttm yearstoexpiry yearstomaturity yte years",
        "days": "dte days daystoexpiry daystoexpiration daystomaturity",
        "months": "months",
        "maturity": "maturity tenor term timetomaturity timetoexpiry t",
        "strike": "strike strikeprice exerciseprice strikepx k detailsstrikeprice strikepr optstrikepx strkpric "
        "optionstrike strkpx 履約價 行权价 行权价格",
        "moneyness": "moneyness ks relativestrike",
        "log_moneyness": "logmoneyness",
        "right": "right optiontype callput putcall cpflag cp pc callorput putorcall contracttype optionright "
        "opttype type side kind detailscontracttype optiontyp optputcall optntp instrumentclass "
        "iscall 買賣權 期权类型 认购认沽",
        # Cboe's 15:45 snapshot is tighter than its closing one, and is the one that its vols belong to.
        "bid": "bid bid1545 bestbid bidprice bidpx bideod closebid bidclose nbbobid pxbid lastquotebid "
        "closebidprice bidpx00 levelsbidpx bestbidprice bid1price bidprice1 bid1 latestquotebp "
        "最後最佳買價 买价 买一价",
        "ask": "ask ask1545 bestoffer bestask askprice askpx offer offerprice askeod closeask askclose nbboask pxask "
        "lastquoteask closeaskprice askpx00 levelsaskpx bestaskprice ask1price askprice1 ask1 latestquoteap "
        "最後最佳賣價 卖价 卖一价",
        "mid": f"mid midprice midpoint pxmid mark markprice markpx optionprice {' '.join(SETTLEMENT_NAMES)} "
        "price premium",
        "iv": "iv impliedvolatility impliedvolatility1545 impliedvol implvolatility implvol impvol midiv ivmid ivmean "
        "markiv markvol greeksmidiv ivolmid ivm volatility sigma",
        "vol": "vol",
        "spot": "spot underlyinglast underlyingprice activeunderlyingprice activeunderlyingprice1545 stockprice "
        "stkpx spotprice spotpx underlyingcurrentprice underlyingclose underlyinglastprice underlyingspot "
        "underlyingmid undprice undpx stockclose stockpriceclose indexlevel indexprice underlyingunderlyingprice "
        "underlyingassetprice underlyingassetvalue optundlpx unadjustedstockprice underlyingquoteregularmarketprice "
        "undrlygpric underlyingvalue futureprice futuresprice underlyingunderlyingvalue unadjusted s 标的价格",
        # For an index, ORATS' stock price is each expiry's forward, and these hold the spot.
        "index_spot": "spotprice spotpx",
        "forward": "forward forwardprice fwdpx",
        "spot_bid": "underlyingbid underlyingbid1545 underlyingbideod underclosebidprice",
        "spot_ask": "underlyingask underlyingask1545 underlyingaskeod undercloseaskprice",
        "symbol": "underlyingsymbol underlyingticker actsymbol underlying ticker symbol stocksymbol "
        "underlyingassetticker underlyingunderlyingsymbol optundlticker tckrsymb chainsymbol sym ceunderlying "
        "契約 标的代码",
        "security": "secid permno",
        "root": "root rootsymbol optionroot tradingclass",
        "contract": "contractsymbol optionsymbol occsymbol osisymbol occ osi opra contractid contractname contract "
        "option optionticker detailsticker instrumentname instrument localsymbol rawsymbol optionroot root symbol "
        "ticker security index sym instid financialinstrument",
        "exercise": "exercisestyle exercisetype exercise style detailsexercisestyle optexertyp",
        "volume": "volume tradevolume totalvolume optionvolume dayvolume volu volm pxvolume volume24h ttltradgvol "
        "contracts totaltradedvolume volumecontracts vol24h 成交量",
        "open_interest": "openinterest openint oi opnintrst openinterestcontracts 未沖銷契約數 持仓量",
        "multiplier": "multiplier contractmultiplier contractsize lotsize newbrdlotqty detailssharespercontract "
        "optcontsize 合约单位",
        "in_the_morning": "amsettlement expirytod settlementtype",
        "is_adjusted": "ssflag nonstandard isnonstandard versionnumber",
        "after_hours": "交易時段",
        "currency": "currency ccy",
        "exchange": "exchange venue exch src source",
    }.items()
}

_OCCASION = (
    "(session|snapshot|snap|quote|trading|business|biz|market|data|asof|obs|observation|observed|pricing|price|"
    "valuation|captured?|fetch(ed)?|collect(ed|ion)?|download(ed)?|retrieved|scraped?|record(ed)?|saved|pull(ed)?|"
    "close|eod|run)"
)
_STAMP = "(datetime|timestamp|time|stamp|ts|at|date|dt)"
_CLOCK = "(utc|gmt|et|est|ct|cet|ist|jst|local|iso|unix|epoch|ms|ns)"
_KINDS = {
    re.compile(rf"{_OCCASION}+(date|day|dt|on)|(trade|date)(day|dt|str)|session"): "sessiondate",
    re.compile(rf"({_OCCASION}+{_STAMP}*|{_STAMP}+){_CLOCK}+|{_OCCASION}+{_STAMP}+|snapshot"): "snapshottime",
    re.compile(rf"(option|contract)?(exp|expiry|expires?|expiration){_STAMP}*{_CLOCK}*"): "expirationtimestamp",
    re.compile(
        r"(underlying|underlier|under|und|undl|stock|spot)(last|close|mid|mark|spot)?(price|px)"
    ): "underlyingspot",
}
"""Kinds of names that people coin for themselves, each with the listed name whose place it takes."""

EXCHANGE_OF_COLUMN = {
    **dict.fromkeys(
        [
            "bid1545",
            "activeunderlyingprice",
            "secid",
            "expirdate",
            "quotereadtime",
            "msofday",
            "bidcondition",
            "actsymbol",
        ],
        "OPRA",
    ),
    **dict.fromkeys(["tckrsymb", "optiontyp", "chnginoi"], "NSE"),
    "dsettle": "EUREX",
    "instype": "MONTREAL",
    "bid1iv": "BYBIT",
    "到期月份週別": "TAIFEX",
}
"""Names that only one exchange uses, or only vendors of one exchange's quotes."""

IN_BILLIONTHS = ("bidpx00", "askpx00", "levelsbidpx", "levelsaskpx")
"""Databento's prices, which are whole numbers of billionths unless they were asked for as decimals."""

INTERVAL_VOLUME = frozenset({"quotedatetime", "tradevolume"})
"""The marks of Cboe DataShop's interval files, whose volume is that since the snapshot before."""

END_OF_HOUR = frozenset({"hour", "bestbuyiv"})
"""The marks of Binance's hourly summaries, whose quotes are the last of the hour that they name."""

EXPIRY_HEADING = "expirygroup"
"""Nasdaq's column that gives an expiry in a row of its own, above its quotes, whose own dates lack the year."""

CALL_FLAGS = ("iscall", "putcall")
"""The names of a right for which 1 is a call and 0 a put, as in FIX. Under other names it can be the reverse."""

HEADED_BUT_ABSENT = "volumeopeninterestratio"
"""A column that some of Barchart's downloads name in the header and leave out of the rows."""

SIDED = ("bid", "ask", "mid", "iv", "vol", "volume", "open_interest", "contract")
"""The fields that a wide row holds twice, once for the call and once for the put."""

EXPORTED = frozenset({"forward", "tau", "rate", "iv_bid", "iv_ask"})
"""The marks of volcli's own export, the one layout whose `tau` and `rate` are in known conventions."""

SIDE_WORDS = {"call": ("call", "calls", "c", "ce"), "put": ("put", "puts", "p", "pe")}

UNSETTLED = ("vol", "maturity")
"""Names that mean different things to different vendors, so that the values must decide."""

MAPPABLE = (
    *(field for field in NAMES if field not in (*UNSETTLED, "security", "index_spot", "after_hours")),
    *(f"{side}_{field}" for side in SIDE_WORDS for field in SIDED if field not in UNSETTLED),
)
"""The fields that a column can be named as.

`tau` is in years or a tenor such as 3M, and `moneyness` is strike over spot. `contract` is an OCC symbol, a Bloomberg
ticker or a coin's instrument. `in_the_morning` flags settlement at the open, and `is_adjusted` a contract changed by a
split or a merger. A file with vols, no prices and no right is a grid.
"""


def _listed_meanings() -> dict[str, list[tuple[str, int]]]:
    listed = {f"{side}s": [(f"{side}_contract", len(NAMES["contract"]))] for side in SIDE_WORDS}
    for field, names in NAMES.items():
        for rank, name in enumerate(names):
            listed.setdefault(name, []).append((field, rank))
            for side, words in SIDE_WORDS.items() if field in SIDED else ():
                for sided in (sided for word in words for sided in (word + name, name + word)):
                    listed.setdefault(sided, []).append((f"{side}_{field}", rank))
    return listed


_LISTED = _listed_meanings()


@lru_cache(4096)
def meanings(name: str) -> list[tuple[str, int]]:
    """The fields that a plain name can fill, each with the name's rank among that field's names."""
    if name in _LISTED or not name.isalpha() or len(name) > 40:
        return _LISTED.get(name, [])
    return next((_LISTED[listed] for kind, listed in _KINDS.items() if kind.fullmatch(name)), [])
