"""Each job reads, computes, reports and writes. A command is one call of a job."""
