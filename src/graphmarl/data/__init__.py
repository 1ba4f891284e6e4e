"""Episodes, packed batches and the replay buffer."""
