"""From a slide file to normalised patches."""
