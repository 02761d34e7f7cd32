"""Daily market series: VIX, Treasury yields and financial conditions."""
