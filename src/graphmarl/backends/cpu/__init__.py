"""Updates on the CPU: shards in threads, sparse inputs, and a cache of target outputs."""
