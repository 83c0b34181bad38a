"""Results as text, tables, plots and a report."""
