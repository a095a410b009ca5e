"""Settings: their schema, their files, and the options that every command shares."""
