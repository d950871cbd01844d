"""Where work runs: blocks, threads, processes, clusters, checkpoints and progress."""
