"""What volcli keeps on disk: data sets, series, runs and jobs."""
