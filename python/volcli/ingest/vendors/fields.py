"""The table of column meanings. A new vendor needs, at most, a new name here.

Names are compared without case or punctuation, and an earlier name wins over a later one.
"""

SETTLEMENT_NAMES = ("settlementprice", "settlement", "settle", "settlepr", "sttlmpric", "dsettle", "clspric")
"""The names of a mid that is an exchange's settlement or closing price."""

NAMES: dict[str, tuple[str, ...]] = {
    field: tuple(names.split())
    for field, names in {
        # Beside a `bid_date`, as in Tradier's, `trade_date` is the time of the last trade.
        "date": "quotedatetime quotedate biddate tradedate datadate date asofdate asof snapshotdate "
        "pricingdate valuationdate businessdate effectivedate tradingday datetime quotetime quotetimestamp "
        "quotereadtime timestamp created quoteunixtime tdate day underlyinglasttradetime underlyingdate eoddate "
        "tsrecv updated underlyingquoteregularmarkettime traddt sessiondate snapshotutc",
        "time": "quotetimehours quotereadtime timeofday time quotetime quotetimestamp timestamp datetime "
        "snapshotutc msofday",
        "expiry": "expiration expiry expirationdate expirydate expiredate expirdate exdate expdate maturitydate "
        "optionexpiration expires exp expireunix detailsexpirationdate expirydt optexpiredt "
        "lasttradedateorcontractmonth expirationtimestamp fininstrmactlxprydt xprydt",
        "tau": "tau ttm yearstoexpiry yearstomaturity yte years",
        "days": "dte days daystoexpiry daystoexpiration daystomaturity",
        "months": "months",
        "maturity": "maturity tenor term timetomaturity timetoexpiry t",
        "strike": "strike strikeprice exerciseprice strikepx k detailsstrikeprice strikepr optstrikepx strkpric",
        "moneyness": "moneyness ks relativestrike",
        "log_moneyness": "logmoneyness",
        "right": "right optiontype callput putcall cpflag cp pc callorput putorcall contracttype optionright "
        "opttype type side kind detailscontracttype optiontyp optputcall optntp",
        # Cboe's 15:45 snapshot is tighter than its closing one, and is the one that its vols belong to.
        "bid": "bid bid1545 bestbid bidprice bidpx bideod closebid bidclose nbbobid pxbid lastquotebid "
        "closebidprice bidpx00 bestbidprice",
        "ask": "ask ask1545 bestoffer bestask askprice askpx offer offerprice askeod closeask askclose nbboask pxask "
        "lastquoteask closeaskprice askpx00 bestaskprice",
        "mid": "mid midprice midpoint mark markprice optionprice " + " ".join(SETTLEMENT_NAMES) + " price premium",
        "iv": "iv impliedvolatility impliedvolatility1545 impliedvol implvolatility implvol impvol midiv ivmid ivmean "
        "markiv volatility sigma",
        "vol": "vol",
        "spot": "spot underlyinglast underlyingprice activeunderlyingprice activeunderlyingprice1545 stockprice "
        "spotprice stkpx underlyingcurrentprice underlyingclose underlyinglastprice underlyingspot underlyingmid "
        "undprice undpx stockclose stockpriceclose indexlevel indexprice underlyingunderlyingprice "
        "underlyingassetprice optundlpx unadjustedstockprice underlyingquoteregularmarketprice undrlygpric s",
        "forward": "forward forwardprice",
        "spot_bid": "underlyingbid underlyingbid1545 underlyingbideod underclosebidprice",
        "spot_ask": "underlyingask underlyingask1545 underlyingaskeod undercloseaskprice",
        "symbol": "underlyingsymbol underlyingticker actsymbol underlying ticker symbol stocksymbol "
        "underlyingassetticker tckrsymb",
        "security": "secid permno",
        "root": "root rootsymbol optionroot tradingclass",
        "contract": "contractsymbol optionsymbol occsymbol osisymbol occ osi contractid contractname contract option "
        "optionticker detailsticker instrumentname instrument",
        "exercise": "exercisestyle exercise style detailsexercisestyle",
        "volume": "volume tradevolume totalvolume optionvolume dayvolume volume24h ttltradgvol",
        "open_interest": "openinterest openint oi opnintrst",
        "multiplier": "multiplier contractmultiplier contractsize lotsize newbrdlotqty detailssharespercontract",
        "in_the_morning": "amsettlement expirytod settlementtype",
        "is_adjusted": "ssflag nonstandard isnonstandard versionnumber",
        "exchange": "exchange venue src source",
    }.items()
}

EXCHANGE_OF_COLUMN = {
    **dict.fromkeys(["bid1545", "bideod", "cpflag", "expirdate", "quotereadtime", "msofday", "actsymbol"], "OPRA"),
    **dict.fromkeys(["tckrsymb", "optiontyp"], "NSE"),
    "dsettle": "EUREX",
}
"""Names that only one exchange uses, or only vendors of one exchange's quotes."""

SIDED = ("bid", "ask", "mid", "iv", "vol", "volume", "open_interest", "contract")
"""The fields that a wide row holds twice, once for the call and once for the put."""

EXPORTED = frozenset({"forward", "tau", "rate", "iv_bid", "iv_ask"})
"""These mark volcli's own export, the one layout whose `tau` and `rate` are in known conventions."""

SIDE_WORDS = {"call": ("call", "calls", "c"), "put": ("put", "puts", "p")}

UNSETTLED = ("vol", "maturity")
"""Names that mean different things to different vendors, so that the values must decide."""

MAPPABLE = (
    *(field for field in NAMES if field not in (*UNSETTLED, "security")),
    *(f"{side}_{field}" for side in SIDE_WORDS for field in SIDED if field not in UNSETTLED),
)

MEANINGS: dict[str, list[tuple[str, int]]] = {}
"""For each name, the fields that it can fill and its rank among their names."""
for _field, _names in NAMES.items():
    for _rank, _name in enumerate(_names):
        MEANINGS.setdefault(_name, []).append((_field, _rank))
        for _side, _words in SIDE_WORDS.items() if _field in SIDED else ():
            for _sided in (sided for word in _words for sided in (word + _name, _name + word)):
                MEANINGS.setdefault(_sided, []).append((f"{_side}_{_field}", _rank))
for _side in SIDE_WORDS:
    MEANINGS[f"{_side}s"] = [(f"{_side}_contract", len(NAMES["contract"]))]
