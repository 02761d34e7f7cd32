"""`python -m volcli`, which is also how detached jobs run."""

import os

from volcli.cli.app import main

if job := os.environ.pop("VOLCLI_JOB", None):
    from volcli.store.jobs import DetachedJob

    DetachedJob(job).carry_out(main)
else:
    main()
