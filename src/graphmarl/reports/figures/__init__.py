"""The figures of a report, sized for a two-column page."""
