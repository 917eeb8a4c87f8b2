"""Is the pipeline healthy? Data checks, the live model's performance, alerts and pages."""
