"""A report in each file format. Each module escapes users' text for its format."""
