"""Tables and curves from stored runs."""
