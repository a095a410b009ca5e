"""The driver's side of each step, from which the commands are made."""
