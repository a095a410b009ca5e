"""`model.kind=patterns`: a map of the tumour and its Gleason patterns, from which the grade follows."""
