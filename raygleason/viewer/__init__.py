"""`raygleason view`: a local server, and the page that shows a run's slides under their maps."""
