"""`python -m volcli`, which is also how detached jobs run."""

import os

from volcli.cli.app import main

if job := os.environ.pop("VOLCLI_JOB", None):
    from volcli.cli.detach import in_the_foreground
    from volcli.store.jobs import DetachedJob

    DetachedJob(job).carry_out(lambda arguments: main(in_the_foreground(arguments)))
else:
    main()
