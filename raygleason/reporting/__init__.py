"""From results to pictures, pages and exports."""
