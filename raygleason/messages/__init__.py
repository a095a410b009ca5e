"""What the user is told: errors, notes and progress."""
