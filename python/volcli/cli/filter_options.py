"""The options that leave quotes out: of a data set, of a fit, or of a screen's ranking."""

from typing import TYPE_CHECKING, Annotated

from volcli.cli.options import FILTERS, Group, lazily, options_under

if TYPE_CHECKING:
    from volcli.analysis.screen.request import PickFilters
    from volcli.market.filters import FilterOptions

DAYS = options_under(
    FILTERS,
    min_days=(int, "N", "Leave out expiries that are fewer days away."),
    max_days=(int, "N", "Leave out expiries that are more days away."),
)
_PICKS = Group(
    lazily("volcli.analysis.screen.request:PickFilters"),
    DAYS
    | options_under(
        FILTERS,
        min_delta=(float, "DELTA", "The least delta, as 0.1 for a call or a put."),
        max_delta=(float, "DELTA", "The greatest delta, as 0.4 for a call or a put."),
        min_volume=(int, "N", "The fewest contracts traded that day."),
        min_open_interest=(int, "N", "The least open interest."),
        max_spread=(float, "RATIO", "The widest spread, as a share of the mid, as 0.1."),
        min_edge=(float, "POINTS", "The least edge, in vol points."),
        side=(str, "SIDE", "Only one side: buy or sell."),
        root=(str, "ROOT", "Only this root, such as SPXW."),
        symbols=(str, "LIST", "Only these underlyings, as AAPL,MSFT."),
        events=(str, "WHICH", "Only options `with` earnings before expiry, or `without`."),
    ),
)
ForPicks = Annotated["PickFilters", _PICKS]


FILTERING = Group(
    lazily("volcli.market.filters:FilterOptions"),
    options_under(
        FILTERS,
        filters=(str, "NAME", "A set of filters: default, or classic as published."),
        min_days=(int, "N", "The fewest days to expiry (7 in a new data set)."),
        max_days=(int, "N", "The most days to expiry (365 in a new data set)."),
        max_spread=(float, "RATIO", "The widest spread, as a share of the mid (0.5 in a new data set)."),
        min_iv=(float, "VOL", "The lowest vol (0.03 in a new data set)."),
        max_iv=(float, "VOL", "The highest vol (2 in a new data set)."),
    ),
)
Filtering = Annotated["FilterOptions", FILTERING]
