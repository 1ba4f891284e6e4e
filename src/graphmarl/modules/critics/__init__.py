"""Critics, which estimate values for a policy's loss."""
