"""The units of work that workers do. They know nothing of Ray."""
