"""Multi-agent Gymnasium environments, with the keys and semantics of EPyMARL's `gymma`."""
