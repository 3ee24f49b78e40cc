"""`twoviews app`: the table jobs in a browser. It holds no numerics, and no reading of its own.

`server` and `guard` answer the browser, and `page` joins it to the one `Desk`, which holds all that is shown: a `Draft`
of the next job, the job that is `Running`, and an opened `Result`. The `Workspace` keeps uploads and runs on the disk.
"""
