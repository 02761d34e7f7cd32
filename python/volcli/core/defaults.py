"""Defaults that the API and the command line share. They are here so that its help need not load the API."""

MODEL = "mixture"
LEARNER = "mlp"
"""The model that trains, screens and walks forward."""
FIT_HIDE = "none"
PRICE_RIGHT = "call"
CHAIN_EXPIRY = "30d"
SPOT_SHOCKS = (-10, -5, -2, 0, 2, 5, 10)
VOL_SHOCKS = (-5, 0, 5)
SMILE = "strike"
HESTON_DAYS = 90
TURN, TILT = 25, 20
"""The angles, in degrees, that a surface is first seen from."""

COMPARE_MODELS = ("mixture", "svi", "heston", "nowcast", "pca", "linear")
COMPARE_HIDE = "half"
COMPARE_RETRAIN = "yearly"

SWEEP_SEEDS = 3
WALK_EVERY = "year"

SCREEN_TOP = 12
BACKTEST_TOP = 5
BACKTEST_EVERY = "year"
BACKTEST_HOLD = 5
BACKTEST_DAYS = 30
MONTH_ENDS_UNTIL = "2016-12-31"
MONTH_ENDS_TOP = 5
CORRELATION_WINDOW = 90
