"""From a label table, as people keep it, to a grade, a patient and a site for each slide."""
