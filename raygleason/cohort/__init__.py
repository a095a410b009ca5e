"""Grades, tasks, patients and folds."""
