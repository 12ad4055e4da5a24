"""What a job will need and do, found before it runs: the dry run and the probe."""
