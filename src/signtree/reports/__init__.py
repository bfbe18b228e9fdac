"""HTML reports, figures and text summaries."""
