"""From scans to results: one at a time, or as a cohort."""
