"""What volcli keeps on disk: data sets, series, runs and jobs.

- `datasets/NAME/dataset.json`: a data set's settings, its venues and the names of its tables, which lie beside it.
- `*.underlyings.parquet`: each underlying's venue, and its first and last day.
- `*.snapshots.parquet`: the counts, checksums and carry of each snapshot in a part, and its rows in the next three.
- `*.expiries.parquet`: a part's spot, forward, rate, time and multiplier for each expiry.
- `*.kept.safetensors`, `*.rest.safetensors`: a part's quotes that pass the data set's filters, and all the others.
- `*.closes.parquet`, `*.dividends.parquet`: the underlyings' closes and dividends.
- `*.series.parquet`, `*.events.parquet`: a simulated data set's own series and events.
- `datasets/NAME/derived/`: the table of figures, and the screen's gaps and evidence. They are made again if deleted.
- `market.parquet`: the market series, each value with the day on which it became public.
- `events.parquet`: the events that were loaded.
- `venues/*.toml`: the user's own venues.
- `imports/`: the finished steps of an import on a cluster, until it ends.
- `runs/NAME/run.json`, `days.parquet`: a run's model and options, its data's fingerprint and its split.
- `events.jsonl`, `snapshots.f32`: each epoch and each look at the test part, and the weights after up to 100 epochs.
- `model.safetensors`, `outcome.json`: the model and its errors. A run is finished once the second exists.
- `learned_*`: the network's weights after learning from later days, which are made again if missing.
- `jobs/`: each detached job's arguments, exit code and output, until a week after its end.
- `locks/`: what a writer or a running job holds. The system frees a lock if its process dies.
"""
